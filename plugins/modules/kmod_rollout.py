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
  - baremetal.kmod.options.kmod
options:
  phase:
    description: The phase.
    type: str
    choices: [survey, recover, roll, settle, finish]
    required: true
  policy:
    description: The C(kernel_modules_rollout_*) variables, without that prefix.
    type: dict
  report:
    description: The report's file, which is written again around each node's turn.
    type: path
  registered:
    description: The names of the variables in which the role registers its tasks' results.
    type: dict
    default: {}
"""

EXAMPLES = r"""
# Called by the rollout playbook.
"""
