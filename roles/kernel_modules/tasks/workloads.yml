---
- name: Run the device_plugins role with each host's outcome
  ansible.builtin.import_role:
    name: baremetal.kmod.device_plugins
    tasks_from: deploy
  vars:
    _device_plugins_state: "{{ _kernel_modules_states[_kernel_modules_job] }}"
    _device_plugins_nodes: "{{ kernel_modules_result.predicted_node | default(kernel_modules_result.node) }}"
    _device_plugins_correct: "{{ kernel_modules_correct_labels }}"
