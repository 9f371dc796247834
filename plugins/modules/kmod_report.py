#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_report`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_report
short_description: Internal. Shows the kernel_modules role's table and writes its report
description:
  - Not for playbooks. Its options and results may change in any release. Set C(kernel_modules_report) instead.
author: baremetal.kmod contributors (!UNKNOWN)
options:
  path:
    description: The report's file.
    type: path
  job:
    description: The job's name, for the report.
    type: str
    default: apply
  check_path_only:
    description: Only refuse a path that could not be written.
    type: bool
    default: false
  registered:
    description: The names of the variables in which the role registers its tasks' results.
    type: dict
"""

EXAMPLES = r"""
# Called by the kernel_modules role.
"""
