---
- name: Build what is missing, and fetch what each kernel needs
  baremetal.kmod.kmod_bundle:
    phase: gather
    dest: "{{ kernel_modules_bundle | default('') }}"
    from_variables: kernel_modules

- name: Write the bundle  # noqa: run-once[task]
  baremetal.kmod.kmod_bundle:
    phase: write
  run_once: true
  register: kernel_modules_bundle_result
