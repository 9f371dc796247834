---
- name: Conclude
  block:
    - name: See to plugins, records and the namespace guard
      ansible.builtin.import_tasks: workloads.yml
  always:
    - name: Report
      ansible.builtin.import_tasks: report.yml
