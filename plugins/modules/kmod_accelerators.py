#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_accelerators`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_accelerators
short_description: One phase of the accelerators role (internal)
description:
  - It reads the role's variables, and what the role registered of the phase before. Use the role instead.
author: baremetal.kmod contributors (!UNKNOWN)
options:
  phase:
    description: V(survey) and V(prepare) run on each host, and the others once for a batch.
    type: str
    required: true
    choices: [start, survey, make_way, prepare, deploy, report]
  path:
    description: For V(start) and V(report), a C(.json) or C(.html) file on the controller.
    type: path
  registered:
    description: The names of the variables in which the role registers its tasks' results.
    type: dict
extends_documentation_fragment:
  - baremetal.kmod.attributes
attributes:
  check_mode:
    description: Nodes and the API server check each change, and none is made.
  diff_mode:
    description: Shows the steps on each node, and each object and Node that changes.
"""

EXAMPLES = r"""
- name: Prepare hosts and deploy plugins
  ansible.builtin.import_role:
    name: baremetal.kmod.accelerators
"""
