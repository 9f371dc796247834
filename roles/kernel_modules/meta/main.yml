---
galaxy_info:
  author: baremetal.kmod contributors
  description: Run the right build of each out-of-tree driver, and label the Node
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Debian
      versions: [bookworm]
dependencies: []
