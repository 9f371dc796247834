---
- name: Remove the driver, with the registry still down
  ansible.builtin.import_playbook: baremetal.kmod.remove
  vars:
    kernel_modules_manifests: "{{ lab_folder }}/v2.yaml"
