---
- name: Try a build that fails in init
  hosts: localhost
  gather_facts: false
  tasks:
    # An imported playbook that fails would end the scenario, so it runs in a process of its own.
    - name: Apply it, and expect the kernel's own words in the error
      ansible.builtin.command:
        argv:
          - ansible-playbook
          - --inventory={{ lab_folder }}/inventory.json
          - --extra-vars=kernel_modules_manifests="{{ lab_folder }}/fails.yaml"
          - baremetal.kmod.apply
      register: upgrade
      changed_when: true
      failed_when: upgrade.rc != 2 or upgrade.stdout is not search('device\s+did\s+not\s+answer')
