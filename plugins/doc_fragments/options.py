"""`make generate` writes this from plugins/plugin_utils/_models/declarations.py."""


class ModuleDocFragment:
    INPUT = r"""
options:
  manifests:
    description: >-
      Files or folders of KMM manifests on the controller, as one path or a list. A relative path is looked for beside
      the playbook, then in the working directory. C(cluster://), C(cluster://NAMESPACE) and C(cluster://NAMESPACE/NAME)
      read Modules from the cluster.
    type: raw
  drivers:
    description: Drivers in the native form, which C(docs/input.md) describes.
    type: raw
  overrides:
    description: Native-only settings for KMM Modules, such as C(health_check), by Module name.
    type: raw
  cluster_name:
    description: The name of the host's cluster. Without one, no C(ManagedClusterModule) selects the host.
    type: raw
  cluster_labels:
    description: The labels of the host's cluster, which a C(ManagedClusterModule) selects by.
    type: raw
"""

    BUNDLE = r"""
options:
  bundle:
    description: >-
      An archive on the controller that the playbook C(bundle) wrote. Its drivers need no registry. They replace drivers
      of the same name in O(manifests) and O(drivers), and O(overrides) applies to them.
    type: path
  bundle_sha256:
    description: The SHA-256 that the whole bundle must have.
    type: str
"""

    FROM_VARIABLES = r"""
options:
  from_variables:
    description: >-
      A prefix, such as V(kernel_modules). An option that the task does not give is then read from the variable
      C(PREFIX_OPTION), and C(drivers) from C(PREFIX_list). Of the cluster's options, only O(cluster), O(kubeconfig),
      O(context) and O(api_timeout) are read this way.
    type: str
"""

    SELECTION = r"""
options:
  unmapped:
    description: What to do about a driver with no mapping for a running or listed kernel.
    type: str
    choices: [fail, skip]
    default: fail
  node_name:
    description: The host's Node in the cluster. By default it is the host's name in the inventory.
    type: str
  node_labels:
    description: Labels for selectors to match when no cluster is used, besides those derived from the machine.
    type: dict
"""

    DRIVERS = r"""
options:
  state:
    description: >-
      V(present) gives each driver its own C(state). V(absent) removes them all, and V(previous) goes back to the build
      that ran before the last change. Neither needs a registry. V(query) changes nothing, and reports a driver's
      trouble without failing.
    type: str
    choices: [present, absent, previous, query]
    default: present
  prune:
    description: >-
      Also remove what is not in the input or no longer selects the host. In a removal with no input, that is
      everything.
    type: bool
    default: false
  paused:
    description: Leave the host as it is, and report it as paused.
    type: bool
    default: false
  pull:
    description: >-
      Who fetches images, for drivers that do not say so themselves. With V(node), the node's containerd, podman or
      buildah does, with its own mirrors and logins.
    type: str
    choices: [controller, node]
    default: controller
  activate:
    description: >-
      How a change that unloads a module takes effect, for drivers that do not say so themselves. V(live) refuses to
      unload what carries the SSH connection, the default route or the root disk. V(detached) swaps apart from the
      connection, and undoes the swap unless the controller reconnects. V(reboot) stages the change for the next boot.
    type: str
    choices: [live, detached, reboot]
    default: live
  reboot:
    description: Allow one reboot for a change that is staged for the next boot.
    type: bool
    default: false
  reboot_timeout:
    description: Seconds to wait for the node after a reboot.
    type: int
    default: 600
  reconnect_timeout:
    description: Seconds after a detached swap within which the controller must be back.
    type: int
    default: 120
  timeout:
    description: Seconds after which a load or unload counts as hung. At boot it is always 120.
    type: int
    default: 120
  plugin_timeout:
    description: Seconds to wait for a device plugin's Pod to go before its driver is unloaded.
    type: int
    default: 120
  retry_failed:
    description: Try a build again although it failed, or brought the node down, at a boot.
    type: bool
    default: false
  firmware_path:
    description: Where firmware goes. If it is read-only, firmware goes to C(/var/lib/baremetal-kmod-firmware).
    type: str
    default: /lib/firmware
  set_firmware_class_path:
    description: Make the kernel look in O(firmware_path) first, now and at boot.
    type: bool
    default: false
  metrics_dir:
    description: >-
      The folder of node_exporter's textfile collector, in which the node keeps Prometheus metrics. A blank leaves each
      node as it is, and V(absent) turns metrics off.
    type: str
  fail_on_error:
    description: If V(false), a failed or unreachable host goes on, so that its labels can follow. See C(error).
    type: bool
    default: true
"""

    IMAGES = r"""
options:
  cache_dir:
    description: The controller's image cache. By default it is in the user's cache folder.
    type: path
  registry_auth_file:
    description: A Docker C(config.json) or containers C(auth.json) on the controller.
    type: path
  registry_ca_file:
    description: The certificate of a private authority that registries are trusted under.
    type: path
  signature_policy:
    description: A containers C(policy.json) that images must satisfy, even those that the cache or a node holds.
    type: path
  refresh:
    description: >-
      Ask the registry again about every tag, whatever the pull policy, and about images that were missing. Image
      building and preflight always ask.
    type: bool
    default: false
"""

    BUILDING = r"""
options:
  builder:
    description: Where images are built. It is V(controller), V(cluster) for a Job, or a host of the inventory.
    type: str
    default: controller
  builder_image:
    description: The image that such a Job runs. It needs buildah, sh, cat, tar and gzip.
    type: str
  build_keep:
    description: Seconds for which a Job that succeeded is kept. A failed Job stays until it is tried again.
    type: int
    default: 0
  build_timeout:
    description: Seconds after which the building of an image is stopped.
    type: int
    default: 3600
  signing_key:
    description: The key for any C(sign) that names none, as a file, PEM text or a PKCS#11 URI.
    type: str
  signing_cert:
    description: The certificate for any C(sign) that names none, as a file or PEM text.
    type: str
  signing_passphrase:
    description: The key's passphrase, or the token's PIN.
    type: str
  managed:
    description: Never build, sign or read a key. A missing image is an error.
    type: bool
    default: false
  hub_kubeconfig:
    description: The cluster that holds a C(ManagedClusterModule)'s ConfigMaps, Secrets and Jobs.
    type: raw
  hub_context:
    description: The context in O(hub_kubeconfig).
    type: str
"""

    KERNELS = r"""
options:
  kernels:
    description: Kernel releases, or dicts of C(kernel) and C(architecture). With them no host is contacted.
    type: raw
"""

    PREFLIGHT = r"""
options:
  preflight_push:
    description: Whether preflight pushes an image that it built.
    type: bool
    default: false
  preflight_signed:
    description: Whether preflight requires signed modules.
    type: bool
    default: false
"""

    CLUSTER = r"""
options:
  cluster:
    description: >-
      Whether to use a Kubernetes cluster. If unset, one is used when O(kubeconfig) or O(host) is given, or when a
      C(K8S_AUTH_*) variable names a kubeconfig, a context, a host or a credential. V(true) with none of those tries
      E(KUBECONFIG), then the Pod's service account, then C(~/.kube/config). V(false) uses no cluster.
    type: bool
  api_timeout:
    description: Seconds for which a request is retried after a conflict, throttling, a server error or no answer.
    type: float
    default: 30
  kubeconfig:
    description: >-
      A kubeconfig's path on the controller, or its content as a dict. A relative path is looked for beside the
      playbook, then in the working directory. Falls back to E(K8S_AUTH_KUBECONFIG).
    type: raw
  context:
    description: The kubeconfig's context, if not its current one. Falls back to E(K8S_AUTH_CONTEXT).
    type: str
  host:
    description: The API server's URL. Falls back to E(K8S_AUTH_HOST).
    type: str
  api_key:
    description: A bearer token. It replaces the kubeconfig's or the Pod's identity. Falls back to E(K8S_AUTH_API_KEY).
    type: str
  username:
    description: A user for HTTP basic authentication. Falls back to E(K8S_AUTH_USERNAME).
    type: str
  password:
    description: That user's password. Falls back to E(K8S_AUTH_PASSWORD).
    type: str
  validate_certs:
    description: >-
      Whether to verify the API server's certificate. It is verified unless this or the kubeconfig says otherwise. Falls
      back to E(K8S_AUTH_VALIDATE_CERTS) or E(K8S_AUTH_VERIFY_SSL).
    type: bool
    aliases: [verify_ssl]
  ca_cert:
    description: A PEM file of the CAs to trust. Falls back to E(K8S_AUTH_CA_CERT) or E(K8S_AUTH_SSL_CA_CERT).
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: A PEM client certificate. Falls back to E(K8S_AUTH_CLIENT_CERT) or E(K8S_AUTH_CERT_FILE).
    type: path
    aliases: [cert_file]
  client_key:
    description: That certificate's unencrypted PEM key. Falls back to E(K8S_AUTH_CLIENT_KEY) or E(K8S_AUTH_KEY_FILE).
    type: path
    aliases: [key_file]
  proxy:
    description: The URL of a proxy that leads to the API server. Falls back to E(K8S_AUTH_PROXY).
    type: str
  no_proxy:
    description: Hosts, domains and networks to reach directly, with commas between. Falls back to E(K8S_AUTH_NO_PROXY).
    type: str
  proxy_headers:
    description: What to send to the proxy.
    type: dict
    suboptions:
      proxy_basic_auth:
        description: >-
          C(user:password) for the Proxy-Authorization header. Falls back to E(K8S_AUTH_PROXY_HEADERS_PROXY_BASIC_AUTH).
        type: str
      basic_auth:
        description: C(user:password) for the Authorization header. Falls back to E(K8S_AUTH_PROXY_HEADERS_BASIC_AUTH).
        type: str
      user_agent:
        description: The User-Agent header. Falls back to E(K8S_AUTH_PROXY_HEADERS_USER_AGENT).
        type: str
  persist_config:
    description: Whether a renewed token is saved to the kubeconfig's file. Falls back to E(K8S_AUTH_PERSIST_CONFIG).
    type: bool
  impersonate_user:
    description: A user to act as. Falls back to E(K8S_AUTH_IMPERSONATE_USER).
    type: str
  impersonate_groups:
    description: >-
      That user's groups. In the environment, put commas between them. Falls back to E(K8S_AUTH_IMPERSONATE_GROUPS).
    type: list
    elements: str
requirements: [kubernetes 29 or newer on the controller if a cluster is used]
"""

    LABELS = r"""
options:
  label_prefix:
    description: >-
      The prefix of the Node and Pod labels. Change it where KMM runs too, since KMM strips labels that it did not set.
    type: str
    default: kmm.node.kubernetes.io
"""

    AGENT = r"""
options:
  agent:
    description: Whether a timer looks after the node between runs. V(keep) leaves each node as it is.
    type: str
    choices: [keep, present, absent]
    default: keep
  agent_repair:
    description: Whether the agent repairs drift. It never unloads a module that is in use.
    type: bool
    default: true
  agent_labels:
    description: Whether the agent corrects its Node's ready labels, as the kubelet.
    type: bool
    default: true
  agent_interval:
    description: Seconds between the agent's runs, from 10 to 86400.
    type: int
    default: 300
  agent_kubeconfig:
    description: The kubelet's kubeconfig on the node. By default that of kubeadm, k3s or RKE2.
    type: str
"""

    DEVICE_PLUGIN = r"""
options:
  state:
    description: >-
      V(absent) deletes what no other Node needs. A host with no Node deletes nothing; see O(all_nodes). V(previous)
      only makes sure that the version which now runs has a DaemonSet. V(query) reports plugins that are not ready, and
      changes nothing.
    type: str
    choices: [present, absent, previous, query]
    default: present
  nodes:
    description: What M(baremetal.kmod.kmod) returned as C(node), or a list of those. The record counts them.
    type: raw
  node_name:
    description: Without O(nodes), the Node whose plugin is awaited. By default the host's name.
    type: str
  all_nodes:
    description: Delete an absent driver's objects even if Nodes outside the play need them.
    type: bool
    default: false
  timeout:
    description: Seconds to wait for one more plugin Pod to become ready. With V(0), no Pod is awaited or judged.
    type: int
    default: 120
  prune:
    description: Whether to delete a Module's objects once no Node needs them.
    type: bool
    default: true
  record:
    description: >-
      Whether a driver with no plugin and no companions gets a record, and its namespace a guard. A record that exists
      is kept current either way.
    type: bool
    default: true
  guard_namespace:
    description: Whether to deny the deletion of a namespace while it holds a Module.
    type: bool
    default: true
  correct:
    description: With O(state=query), also correct the plugin's Node labels and the record.
    type: bool
    default: false
  per_host:
    description: >-
      For a task with C(run_once), the name of a variable that holds this action's options as a dict. It is evaluated
      for each host of the batch, and hosts that share a cluster are handled together. Of the task's own options only
      O(fail_on_error) and O(registered) are then used.
    type: str
  registered:
    description: >-
      The variable in which each host has registered the result of M(baremetal.kmod.kmod). Under C(serial), it shows
      which Nodes an earlier batch has handled.
    type: str
    default: kernel_modules_result
  fail_on_error:
    description: Whether the task fails if any host had an error. If V(false), see RV(hosts).
    type: bool
    default: true
"""
