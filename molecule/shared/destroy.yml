---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: End all that was started
      ansible.builtin.import_tasks: tasks/lab.yml
      vars:
        lab_command: down
