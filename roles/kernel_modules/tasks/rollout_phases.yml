---
- name: Check the report's path  # noqa: run-once[task]
  baremetal.kmod.kmod_report:
    path: "{{ kernel_modules_report }}"
    check_path_only: true
  run_once: true

# The report is written even if every host drops out, as on a timeout.
- name: Roll out and report
  block:
    - name: Survey
      ansible.builtin.import_tasks: rollout_phase.yml
      vars:
        _kernel_modules_phase: survey

    # A node's turn ends only once its new plugin runs.
    - name: Deploy plugins ahead of their drivers
      ansible.builtin.import_tasks: workloads.yml
      vars:
        _device_plugins_ahead: true
      when: not ansible_check_mode

    - name: Recover
      ansible.builtin.import_tasks: rollout_phase.yml
      vars:
        _kernel_modules_phase: recover

    - name: Roll
      ansible.builtin.import_tasks: rollout_phase.yml
      vars:
        _kernel_modules_phase: roll

    - name: Settle
      ansible.builtin.import_tasks: rollout_phase.yml
      vars:
        _kernel_modules_phase: settle

    - name: Finish
      ansible.builtin.import_tasks: rollout_phase.yml
      vars:
        _kernel_modules_phase: finish

    - name: See to plugins, records and the namespace guard
      ansible.builtin.import_tasks: workloads.yml
  always:
    - name: Report  # noqa: run-once[task]
      baremetal.kmod.kmod_report:
        path: "{{ kernel_modules_report }}"
        job: rollout
        registered: "{{ _kernel_modules_rollout_registered }}"
      run_once: true

- name: Fail where something went wrong
  baremetal.kmod.kmod_verdict:
    job: rollout
    registered: "{{ _kernel_modules_rollout_registered }}"
