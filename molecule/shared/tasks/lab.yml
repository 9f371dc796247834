---
- name: Run the lab's {{ lab_command }}
  ansible.builtin.command:
    argv:
      - "{{ ansible_playbook_python }}"
      - -m
      - tests.lab
      - "{{ lab_command }}"
      - --in={{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}
    chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_DIRECTORY') }}"
  environment:
    PYTHONPATH: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
  changed_when: true
