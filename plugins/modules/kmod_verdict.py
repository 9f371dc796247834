#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_verdict`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_verdict
short_description: Internal. Fails a host at the end of the kernel_modules role
description:
  - Not for playbooks. Its options and results may change in any release.
author: baremetal.kmod contributors (!UNKNOWN)
extends_documentation_fragment:
  - baremetal.kmod.options.kmod_verdict
"""

EXAMPLES = r"""
# Called by the kernel_modules role.
"""
