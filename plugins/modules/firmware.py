#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `firmware`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: firmware
short_description: Place firmware files on a node, and take them away without a trace
description:
  - Copies a folder or tarball from the controller into the node's firmware path, all files or none. Only files that
    the node lacks are sent.
  - What a file overwrites is kept, and comes back with O(state=absent). Two owners with different bytes for one path
    are refused.
  - Needs root. No driver is reloaded. For the firmware of a driver of your own, use M(baremetal.kmod.kmod).
author: baremetal.kmod contributors (!UNKNOWN)
extends_documentation_fragment:
  - baremetal.kmod.attributes
  - baremetal.kmod.options.firmware
"""

EXAMPLES = r"""
- name: Place the GPU's firmware
  baremetal.kmod.firmware:
    name: i915
    src: files/i915-firmware.tar.gz
  become: true
"""

RETURN = r"""
steps:
  description: What was done, or in check mode would be.
  returned: success
  type: list
  elements: str
"""
