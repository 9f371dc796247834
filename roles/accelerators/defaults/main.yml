---
# `make generate` writes this from plugins/plugin_utils/_models/declarations.py.
# ansible-doc -t role baremetal.kmod.accelerators describes them.
accelerators_manifests: "{{ kernel_modules_manifests | default([]) }}"
accelerators_node_name: "{{ kernel_modules_node_name | default(inventory_hostname) }}"
accelerators_node_labels: "{{ kernel_modules_node_labels | default({}) }}"
accelerators_prune: "{{ kernel_modules_prune | default(false) }}"
accelerators_paused: "{{ kernel_modules_paused | default(false) }}"
accelerators_cluster: "{{ kernel_modules_cluster | default('') }}"
accelerators_api_timeout: "{{ kernel_modules_api_timeout | default(30) }}"
accelerators_kubeconfig: "{{ kernel_modules_kubeconfig | default('') }}"
accelerators_context: "{{ kernel_modules_context | default('') }}"
accelerators_label_prefix: "{{ kernel_modules_label_prefix | default('kmm.node.kubernetes.io') }}"
accelerators_report: "{{ kernel_modules_report | default('') }}"
accelerators_list: "{{ kernel_modules_accelerators | default([]) }}"
accelerators_state: "{{ kernel_modules_state | default('present', true) | replace('previous', 'present') }}"
accelerators_namespace: kube-system
accelerators_release: ""
accelerators_registry: ""
accelerators_pull_secret: ""
accelerators_prepare: host
accelerators_admission: auto
accelerators_timeout: "{{ device_plugins_timeout | default(kernel_modules_plugin_timeout) | default(120) }}"
accelerators_guard_namespace: "{{ device_plugins_guard_namespace | default(true) }}"
accelerators_gpu_memory_reserved: 0
accelerators_gpu_memory_override: 0
accelerators_gpu_pci_grouping_level: 0
