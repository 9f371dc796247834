#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_accelerators`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_accelerators
short_description: One phase of the accelerators role (internal)
description:
  - It reads the role's variables, and what the role registered of the phase before. Use the role instead.
author: baremetal.kmod contributors (!UNKNOWN)
extends_documentation_fragment:
  - baremetal.kmod.attributes
  - baremetal.kmod.options.kmod_accelerators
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
