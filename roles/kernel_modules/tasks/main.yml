---
- name: Check the report's path  # noqa: run-once[task]
  baremetal.kmod.kmod_report:
    path: "{{ kernel_modules_report }}"
    check_path_only: true
  run_once: true

- name: Compare each node with what is wanted, and act
  baremetal.kmod.kmod:
    manifests: "{{ kernel_modules_manifests }}"
    drivers: "{{ kernel_modules_list }}"
    overrides: "{{ kernel_modules_overrides }}"
    state: "{{ _kernel_modules_states[_kernel_modules_job] }}"
    prune: "{{ kernel_modules_prune }}"
    unmapped: "{{ kernel_modules_unmapped }}"
    activate: "{{ kernel_modules_activate }}"
    reboot: "{{ kernel_modules_reboot }}"
    reboot_timeout: "{{ kernel_modules_reboot_timeout }}"
    reconnect_timeout: "{{ kernel_modules_reconnect_timeout }}"
    timeout: "{{ kernel_modules_timeout }}"
    retry_failed: "{{ kernel_modules_retry_failed }}"
    firmware_path: "{{ kernel_modules_firmware_path }}"
    set_firmware_class_path: "{{ kernel_modules_set_firmware_class_path }}"
    cache_dir: "{{ kernel_modules_cache_dir }}"
    registry_auth_file: "{{ kernel_modules_registry_auth_file }}"
    registry_ca_file: "{{ kernel_modules_registry_ca_file }}"
    refresh: "{{ kernel_modules_refresh }}"
    node_labels: "{{ kernel_modules_node_labels }}"
    node_name: "{{ kernel_modules_node_name }}"
    paused: "{{ kernel_modules_paused }}"
    label_prefix: "{{ kernel_modules_label_prefix }}"
    agent: "{{ kernel_modules_agent }}"
    agent_repair: "{{ kernel_modules_agent_repair }}"
    agent_labels: "{{ kernel_modules_agent_labels }}"
    agent_interval: "{{ kernel_modules_agent_interval }}"
    agent_kubeconfig: "{{ kernel_modules_agent_kubeconfig }}"
    plugin_timeout: "{{ kernel_modules_plugin_timeout }}"
    cluster: "{{ kernel_modules_cluster }}"
    kubeconfig: "{{ kernel_modules_kubeconfig }}"
    context: "{{ kernel_modules_context }}"
    api_timeout: "{{ kernel_modules_api_timeout }}"
    fail_on_error: false
  register: kernel_modules_result

- name: Label the Node and record events
  baremetal.kmod.node_sync:
    nodes: "{{ kernel_modules_result.predicted_node | default(kernel_modules_result.node) }}"
    label_prefix: "{{ kernel_modules_label_prefix }}"
    cluster: "{{ kernel_modules_cluster }}"
    kubeconfig: "{{ kernel_modules_kubeconfig }}"
    context: "{{ kernel_modules_context }}"
    api_timeout: "{{ kernel_modules_api_timeout }}"
    fail_on_error: false
  when: _kernel_modules_job != 'status' or kernel_modules_correct_labels | bool
  register: kernel_modules_sync_result

- name: See to plugins, records and the namespace guard
  ansible.builtin.import_tasks: workloads.yml

- name: Report  # noqa: run-once[task]
  baremetal.kmod.kmod_report:
    path: "{{ kernel_modules_report }}"
    job: "{{ _kernel_modules_job }}"
  run_once: true

- name: Fail where something went wrong
  baremetal.kmod.kmod_verdict:
    errors: >-
      {{ [kernel_modules_result.error] + kernel_modules_sync_result.errors | default([])
         + (_kernel_modules_plugin_errors if _kernel_modules_job != 'status' else []) }}
    unreachable: "{{ kernel_modules_result.node.unreachable }}"
