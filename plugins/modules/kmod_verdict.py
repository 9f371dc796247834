#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_verdict`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_verdict
short_description: Internal. Fails a host at the end of the kernel_modules role
description:
  - Not for playbooks. Its options and results may change in any release.
author: baremetal.kmod contributors (!UNKNOWN)
options:
  errors:
    description: What went wrong. Empty strings do not count.
    type: list
    elements: str
    default: []
  unreachable:
    description: Whether the host counts as unreachable rather than failed.
    type: bool
    default: false
  job:
    description: A job of the kernel_modules role, whose registered results then stand for the other options.
    type: str
  registered:
    description: The names of the variables in which the role registers its tasks' results.
    type: dict
"""

EXAMPLES = r"""
# Called by the kernel_modules role.
"""
