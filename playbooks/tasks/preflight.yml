---
- name: Check the report's path  # noqa: run-once[task]
  baremetal.kmod.kmod_report:
    path: "{{ kernel_modules_report | default('') }}"
    check_path_only: true
  run_once: true

- name: Check each driver's image for each kernel
  baremetal.kmod.kmod_preflight:
    from_variables: kernel_modules
  register: kernel_modules_preflight

- name: Report  # noqa: run-once[task]
  baremetal.kmod.kmod_preflight_report:
    path: "{{ kernel_modules_report | default('') }}"
  run_once: true

- name: Fail where a check did
  baremetal.kmod.kmod_verdict:
    errors: "{{ kernel_modules_preflight.errors }}"
    unreachable: "{{ kernel_modules_preflight.node.unreachable }}"
