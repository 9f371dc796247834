---
galaxy_info:
  author: baremetal.kmod contributors
  description: Deploy the device plugins and DRA drivers of kernel modules
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Debian
      versions: [bookworm]
dependencies: []
