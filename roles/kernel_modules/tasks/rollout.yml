---
# Included, since Ansible otherwise skips a run_once task for all if a `when` leaves out the first host.
- name: Take the hosts through each phase
  ansible.builtin.include_tasks: rollout_phases.yml
