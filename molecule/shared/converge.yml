---
- name: Apply the first build
  ansible.builtin.import_playbook: baremetal.kmod.apply
  vars:
    kernel_modules_manifests: "{{ lab_folder }}/v1.yaml"
