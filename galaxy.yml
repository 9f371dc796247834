---
namespace: baremetal
name: kmod
version: 0.2.1
readme: README.md
authors:
  - The baremetal.kmod maintainers
description: Out-of-tree kernel drivers for bare-metal and edge fleets, with rollback and Kubernetes Node labels
# Galaxy requires an address. The collection has no public one yet: put it here before publishing.
repository: https://git.example.com/baremetal/kmod
license:
  - GPL-3.0-or-later
tags:
  - linux
  - system
  - infrastructure
  - kubernetes
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - molecule
  - pyproject.toml
  - requirements-dev.txt
  - tests
  - tools
