#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_preflight`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_preflight
short_description: Internal. Checks one host's drivers against future kernels
description:
  - Not for playbooks. Its options and results may change in any release. Run the playbook C(preflight) instead.
author: baremetal.kmod contributors (!UNKNOWN)
extends_documentation_fragment:
  - baremetal.kmod.options.kmod_preflight
"""

EXAMPLES = r"""
# Called by the preflight playbook.
"""
