---
# meta/argument_specs.yml describes these: ansible-doc -t role baremetal.kmod.kernel_modules
kernel_modules_manifests: []
kernel_modules_list: []
kernel_modules_overrides: {}
kernel_modules_state: present
kernel_modules_prune: false
kernel_modules_unmapped: fail
kernel_modules_activate: live
kernel_modules_reboot: false
kernel_modules_reboot_timeout: 600
kernel_modules_reconnect_timeout: 120
kernel_modules_timeout: 120
kernel_modules_retry_failed: false
kernel_modules_firmware_path: /lib/firmware
kernel_modules_set_firmware_class_path: false
kernel_modules_cache_dir: ""
kernel_modules_registry_auth_file: ""
kernel_modules_registry_ca_file: ""
kernel_modules_refresh: false
kernel_modules_node_labels: {}
kernel_modules_node_name: "{{ inventory_hostname }}"
kernel_modules_cluster: ""
kernel_modules_kubeconfig: ""
kernel_modules_context: ""
kernel_modules_api_timeout: 30
kernel_modules_label_prefix: kmm.node.kubernetes.io
kernel_modules_report: ""
