"""Files that hold a secret for another program."""

import subprocess

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models import secret_files


@pytest.mark.parametrize("has_proc", [True, False])
def test_only_this_users_programs_read_a_secret_file_and_then_it_is_gone(tmp_path, monkeypatch, has_proc):
    if not has_proc:
        monkeypatch.setattr(secret_files, "_PROCESS", tmp_path / "proc")
    with secret_files.secret_file(b"hunter2") as path:
        assert subprocess.run(["cat", path, path], capture_output=True).stdout == b"hunter2" * 2
        assert not (path if has_proc else path.parent).stat().st_mode & 0o077
    assert not path.exists()
