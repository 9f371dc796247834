---
- name: Upgrade to the second build
  ansible.builtin.import_playbook: baremetal.kmod.apply
  vars:
    kernel_modules_manifests: "{{ lab_folder }}/v2.yaml"
