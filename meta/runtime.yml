---
requires_ansible: ">=2.18.0"
action_groups:
  # Every action that takes the options of the doc fragment `options.cluster`.
  cluster:
    - device_plugin
    - kmod
    - kmod_bundle
    - kmod_image
    - kmod_preflight
    - kmod_rollout
    - kmod_validate
    - namespace_guard
    - node_sync
