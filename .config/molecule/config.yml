---
# The collection is already linked into .venv, so Molecule has nothing to install.
prerun: false
dependency:
  enabled: false
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab/inventory.json
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    destroy: ../shared/destroy.yml
verifier:
  name: testinfra
  options:
    ansible-inventory: ${MOLECULE_EPHEMERAL_DIRECTORY}/lab/inventory.json
    v: true
