---
- name: Deploy
  ansible.builtin.import_tasks: deploy.yml

- name: Fail where a plugin is in trouble
  baremetal.kmod.kmod_verdict:
    errors: "{{ (device_plugins_result.hosts[inventory_hostname].errors | default({})).values() | list }}"
