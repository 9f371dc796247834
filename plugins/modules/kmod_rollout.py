#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_rollout`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_rollout
short_description: Internal. One host's part in one phase of the rollout playbook
description:
  - Not for playbooks. Its options and results may change in any release.
author: baremetal.kmod contributors (!UNKNOWN)
extends_documentation_fragment:
  - baremetal.kmod.options.kmod_rollout
"""

EXAMPLES = r"""
# Called by the rollout playbook.
"""
