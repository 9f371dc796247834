# The least that baremetal.kmod needs in a cluster. docs/kubernetes.md says what each right is for.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: baremetal-kmod
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baremetal-kmod
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: baremetal-kmod
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: baremetal-kmod
subjects:
  - kind: ServiceAccount
    name: baremetal-kmod
    namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: baremetal-kmod
  namespace: default  # where Kubernetes keeps the events of Nodes
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Only for an imageRepoSecret that is not among the manifests. Name yours, in a Role in the Module's namespace.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [driver-registry]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: baremetal-kmod
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: baremetal-kmod
subjects:
  - kind: ServiceAccount
    name: baremetal-kmod
    namespace: default
