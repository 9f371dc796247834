---
# Molecule passes over every side effect, even one that names its playbook, unless side_effect.yml exists.
scenario:
  test_sequence:
    - destroy
    - create
    - converge
    - side_effect
    - verify upgraded
    - side_effect fail_upgrade.yml
    - verify rolled_back
    - side_effect reboot.yml
    - verify rebooted
    - side_effect remove.yml
    - verify removed
    - destroy
