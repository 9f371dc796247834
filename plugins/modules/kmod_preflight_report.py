#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_preflight_report`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_preflight_report
short_description: Internal. Shows a preflight's matrix and writes its report
description:
  - Not for playbooks. Its options and results may change in any release. Set C(kernel_modules_report) instead.
author: baremetal.kmod contributors (!UNKNOWN)
extends_documentation_fragment:
  - baremetal.kmod.options.kmod_preflight_report
"""

EXAMPLES = r"""
# Called by the preflight playbook.
"""
