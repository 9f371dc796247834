---
scenario:
  test_sequence:
    - destroy
    - create
    - converge
    - side_effect upgrade.yml
    - verify upgraded
    - side_effect fail_upgrade.yml
    - verify rolled_back
    - side_effect reboot.yml
    - verify rebooted
    - side_effect remove.yml
    - verify removed
    - destroy
