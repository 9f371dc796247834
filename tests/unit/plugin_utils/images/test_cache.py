import os
import stat

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.cache import Cache
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source

from tests.support.kofiles import build_id, make_ko
from tests.unit.plugin_utils.images.samples import KERNEL, MODULES, packed_files, write_folder

NIC = make_ko("nic")
FILES = {f"{MODULES}/nic.ko": NIC, "fw/a": b"a"}


def test_an_unchanged_source_is_not_read_again(source, ask, monkeypatch):
    path = source(FILES)
    first = ask(path, "nic", firmware="/fw")
    monkeypatch.delattr(Cache, "put")
    monkeypatch.delattr(Cache, "verify")
    assert ask(path, "nic", firmware="/fw") == first


def test_an_edit_that_keeps_size_and_time_is_noticed(source, ask):
    path = source(FILES)
    ask(path, "nic")
    file = path if path.is_file() else path / MODULES / "nic.ko"
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(NIC, make_ko("nic", build="v2")))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ask(path, "nic").modules["nic"].build_id == build_id("nic", build="v2")


def test_an_added_or_removed_file_is_noticed(ask, tmp_path):
    path = write_folder(tmp_path / "driver", FILES)
    ask(path, firmware="/fw")
    (path / "fw/a").rename(path / "fw/b")
    assert list(ask(path, firmware="/fw").firmware) == ["b"]


def rot(file):
    before = file.stat()
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("part", ["blobs", "records"])
@pytest.mark.parametrize("damage", [os.unlink, lambda file: file.write_bytes(b""), rot])
def test_a_damaged_cache_heals(source, ask, images, tmp_path, part, damage):
    path = source(FILES)
    ask(path, "nic", firmware="/fw")
    for file in (tmp_path / "cache/v1" / part).iterdir():
        damage(file)
    assert packed_files(images, ask(path, "nic", firmware="/fw"), tmp_path) == {"nic": NIC, "a": b"a"}


def test_a_blob_that_cannot_be_made_again_is_never_packed(ask, images, tmp_path):
    path = write_folder(tmp_path / "driver", FILES)
    payload = ask(path, firmware="/fw")
    rot(tmp_path / "cache/v1/blobs" / payload.firmware["a"].digest)
    (path / "fw/a").write_bytes(b"new")
    with pytest.raises(KmodError, match="gone from the cache and from its source"):
        images.pack(payload.blobs(), tmp_path / "pack")


def test_the_default_cache_is_private_and_versioned(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    Images().payload(Source(path=str(write_folder(tmp_path / "driver", FILES))), KERNEL, "x86_64", ["nic"])
    assert stat.S_IMODE((tmp_path / "xdg/baremetal-kmod/v1").stat().st_mode) == 0o700


def test_an_unusable_cache_is_named(ask, tmp_path):
    (tmp_path / "cache").write_text("")
    with pytest.raises(KmodError, match=f"{tmp_path}/cache: File exists"):
        ask(write_folder(tmp_path / "driver", FILES), "nic")


def test_scratch_space_in_use_is_left_alone(tmp_path):
    one, other = Cache(tmp_path), Cache(tmp_path)
    with one.opened(), other.opened():
        first = one.scratch()
        other.scratch()
        assert first.is_dir()
    assert not list((tmp_path / "v1/scratch").iterdir())
