"""The options that describe drivers."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  manifests:
    description:
      - Files or folders of KMM C(Module) manifests on the controller; one path or a list.
      - A relative path is looked for beside the playbook, then in the working directory.
      - C(cluster://), C(cluster://NAMESPACE) and C(cluster://NAMESPACE/NAME) read Modules from the cluster.
    type: raw
  drivers:
    description: Drivers in the native form, which C(docs/input.md) describes.
    type: raw
  overrides:
    description: Native-only settings, such as C(health_check), for KMM Modules, by their name.
    type: raw
"""
