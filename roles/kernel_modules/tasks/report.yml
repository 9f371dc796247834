---
- name: Report  # noqa: run-once[task]
  baremetal.kmod.kmod_report:
    path: "{{ kernel_modules_report }}"
    job: "{{ _kernel_modules_job }}"
  run_once: true
