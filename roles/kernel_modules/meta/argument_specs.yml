---
argument_specs:
  main:
    short_description: Run the right build of each out-of-tree driver, and label the Node
    description:
      - Changes each node's drivers, corrects its Node's labels, shows a table, and only then fails a host.
      - Needs root on the node. Each host's outcome is left in C(kernel_modules_result.node).
    author: baremetal.kmod contributors
    options:
      kernel_modules_manifests:
        description: Files or folders of KMM Module manifests; one path or a list.
        type: raw
      kernel_modules_list:
        description: Drivers in the native form.
        type: raw
      kernel_modules_overrides:
        description: Native-only settings for KMM Modules, by their name.
        type: raw
      kernel_modules_state:
        description: What to do with the drivers. V(previous) goes back to the builds that ran before.
        type: str
        choices: [present, absent, previous]
        default: present
      kernel_modules_prune:
        description: Remove the node's drivers that are not in the input, or no longer select it.
        type: bool
        default: false
      kernel_modules_unmapped:
        description: What to do about a driver with no mapping for the running kernel.
        type: str
        choices: [fail, skip]
        default: fail
      kernel_modules_activate:
        description: How a change that unloads something takes effect, unless the driver says so itself.
        type: str
        choices: [live, detached, reboot]
        default: live
      kernel_modules_reboot:
        description: Whether a node may be rebooted, once, for a change that is staged for the next boot.
        type: bool
        default: false
      kernel_modules_reboot_timeout:
        description: Seconds to wait for a node after a reboot.
        type: int
        default: 600
      kernel_modules_reconnect_timeout:
        description: Seconds after a detached swap within which the controller must be back.
        type: int
        default: 120
      kernel_modules_timeout:
        description: Seconds after which a load or unload counts as hung.
        type: int
        default: 120
      kernel_modules_retry_failed:
        description: Try a build again although it failed, or brought the node down, at a boot.
        type: bool
        default: false
      kernel_modules_firmware_path:
        description: Where firmware goes.
        type: str
        default: /lib/firmware
      kernel_modules_set_firmware_class_path:
        description: Make the kernel look in the firmware path first.
        type: bool
        default: false
      kernel_modules_cache_dir:
        description: The controller's image cache, if not in the user's cache folder.
        type: str
      kernel_modules_registry_auth_file:
        description: A Docker config.json or containers auth.json on the controller.
        type: str
      kernel_modules_registry_ca_file:
        description: The certificate of a private authority that registries are trusted under.
        type: str
      kernel_modules_refresh:
        description: Ask the registry about every tag again, and about images that were missing.
        type: bool
        default: false
      kernel_modules_node_labels:
        description: Labels for selectors to match when no cluster is used.
        type: dict
      kernel_modules_node_name:
        description: The host's Node in the cluster.
        type: str
      kernel_modules_cluster:
        description: V(true) uses the default cluster and V(false) none. Unset, a kubeconfig or K8S_AUTH_* asks for one.
        type: raw
      kernel_modules_kubeconfig:
        description: A kubeconfig's path, or its content as a dict.
        type: raw
      kernel_modules_context:
        description: The kubeconfig's context, if not its current one.
        type: str
      kernel_modules_api_timeout:
        description: Seconds for which a request to the cluster is retried.
        type: float
        default: 30
      kernel_modules_label_prefix:
        description: The prefix of the Node labels.
        type: str
        default: kmm.node.kubernetes.io
      kernel_modules_report:
        description: A .json or .html file on the controller to write the report to.
        type: str
