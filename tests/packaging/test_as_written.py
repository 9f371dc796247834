"""Each release of Ansible keeps other traces of how a value was written."""

import pytest

from tests.lab.host import ROOT
from tests.packaging.controllers import newest_ansible, oldest_ansible
from tests.support.typed import check_values_as_written


@pytest.mark.parametrize("ansible", [oldest_ansible, newest_ansible])
def test_numbers_stay_as_typed_and_secrets_stay_hidden(tmp_path, ansible):
    (namespace := tmp_path / "collections/ansible_collections/baremetal").mkdir(parents=True)
    (namespace / "kmod").symlink_to(ROOT)
    check_values_as_written(ansible(), tmp_path, {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "collections")})
