"""The options of every plugin that can use a cluster."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  cluster:
    description:
      - Whether to use a Kubernetes cluster.
      - If unset, one is used when O(kubeconfig) or O(host) is given, or when a C(K8S_AUTH_*) variable names a
        kubeconfig, a context, a host or a credential.
      - V(true) with none of those tries E(KUBECONFIG), then the Pod's service account, then C(~/.kube/config).
      - V(false) uses no cluster, whatever else is set.
    type: bool
  api_timeout:
    description: For how many seconds a request is retried after a conflict, throttling, a server error or no answer.
    type: float
    default: 30
  kubeconfig:
    description:
      - A kubeconfig's path on the controller, or its content as a dict.
      - A relative path is looked for beside the playbook, then in the working directory.
      - Falls back to E(K8S_AUTH_KUBECONFIG).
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
    description:
      - Whether to verify the API server's certificate. It is verified unless this or the kubeconfig says otherwise.
      - Falls back to E(K8S_AUTH_VALIDATE_CERTS) or E(K8S_AUTH_VERIFY_SSL).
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
    description: Its unencrypted PEM key. Falls back to E(K8S_AUTH_CLIENT_KEY) or E(K8S_AUTH_KEY_FILE).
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
        description:
          - C(user:password) for the Proxy-Authorization header.
          - Falls back to E(K8S_AUTH_PROXY_HEADERS_PROXY_BASIC_AUTH).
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
    description: That user's groups. Falls back to E(K8S_AUTH_IMPERSONATE_GROUPS), with commas between.
    type: list
    elements: str
requirements:
  - kubernetes >= 29 on the controller, if a cluster is used
"""
