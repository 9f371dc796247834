DOCUMENTATION = r"""
name: kernel_variables
short_description: The KERNEL_* variables of a kernel release
version_added: 0.1.0
author: The baremetal.kmod maintainers
description:
  - Gives the values that image names and paths get for a kernel.
  - One C(+) at the end of the release is dropped, and any other character that a tag cannot hold becomes C(_).
options:
  _input:
    description: A kernel release, as C(uname -r) prints it.
    type: str
    required: true
seealso:
  - plugin: baremetal.kmod.kernel_mapping
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Show the tag for this node's kernel
  ansible.builtin.debug:
    msg: "{{ (ansible_facts.kernel | baremetal.kmod.kernel_variables).KERNEL_FULL_VERSION }}"
"""

RETURN = r"""
_value:
  description:
    - C(KERNEL_FULL_VERSION) and C(KERNEL_VERSION) are the whole release.
    - C(KERNEL_X), C(KERNEL_Y) and C(KERNEL_Z) are its first three fields, and C(KERNEL_XYZ) joins them with dots.
  type: dict
"""

from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..module_utils._errors import KmodError
from ..plugin_utils import _spec
from ..plugin_utils._models.plain import plain


def kernel_variables(kernel: object) -> dict[str, str]:
    try:
        return _spec.kernel_variables(_spec.kernel_release(plain(kernel)))
    except KmodError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"kernel_variables": kernel_variables}
