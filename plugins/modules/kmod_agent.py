#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The node's end of `kmod` and `firmware`."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kmod_agent
short_description: Internal. Runs the node's part of kmod and firmware
description:
  - Not for playbooks. Its options and results may change in any release. Use M(baremetal.kmod.kmod).
author: baremetal.kmod contributors (!UNKNOWN)
options:
  call:
    description: The request, as JSON.
    type: str
    required: true
  dry:
    description: Plan and check, and change nothing.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Called by the kmod and firmware actions.
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._entry import respond


def main() -> None:
    # The request holds the user's commands, whose arguments must not reach the node's system log.
    call = {"type": "str", "required": True, "no_log": True}
    module = AnsibleModule({"call": call, "dry": {"type": "bool", "default": False}}, supports_check_mode=True)
    module.exit_json(**respond(module.params["call"], module.check_mode or module.params["dry"]))


if __name__ == "__main__":
    main()
