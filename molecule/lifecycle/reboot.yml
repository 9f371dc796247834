---
- name: Reboot with the registry down
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the registry, then boot each guest's other kernel
      ansible.builtin.include_tasks: ../shared/tasks/lab.yml
      loop: [stop-registry, swap-kernels]
      loop_control:
        loop_var: lab_command
