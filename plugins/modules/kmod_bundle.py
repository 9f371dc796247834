#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING)
"""The manual of `kmod_bundle`, whose code is an action plugin."""

DOCUMENTATION = r"""
module: kmod_bundle
short_description: Internal. Writes the archive of the playbook bundle
description:
  - Each host of a play gathers what its kernels need, and then one task writes it all. Use the playbook C(bundle).
author: baremetal.kmod contributors (!UNKNOWN)
extends_documentation_fragment:
  - baremetal.kmod.attributes
  - baremetal.kmod.options.kmod_bundle
attributes:
  check_mode:
    description: Fetches the images that exist, and tells whether the archive would change. Builds and writes nothing.
  diff_mode:
    description: Shows which drivers and kernels differ.
"""

EXAMPLES = r"""
# ansible-playbook -i inventory baremetal.kmod.bundle -e @drivers.yml -e kernel_modules_bundle=drivers.tar
"""

RETURN = r"""
bundles:
  description: Each archive's C(path), its C(sha256), and whether it C(changed). Check mode knows no new digest.
  returned: from V(write)
  type: list
  elements: dict
"""
