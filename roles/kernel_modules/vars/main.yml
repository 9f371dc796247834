---
# The playbooks choose the job. A variable of its own, so that no vars file can turn `remove` into `apply`.
_kernel_modules_job: "{{ _kernel_modules_playbook | default('apply') }}"
_kernel_modules_states:
  apply: "{{ kernel_modules_state }}"
  remove: absent
  status: query
