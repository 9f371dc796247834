---
# `hosts:` cannot see a variable that is set in the inventory. If a flag passes over this task, each action skips
# the hosts that it would have ended.
- name: Leave out hosts that are not in kernel_modules_hosts
  ansible.builtin.meta: end_host
  when:
    - kernel_modules_hosts | default('all', true) != 'all'
    - inventory_hostname not in query('ansible.builtin.inventory_hostnames', kernel_modules_hosts)
