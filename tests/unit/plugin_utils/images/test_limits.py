"""A limit is asked before the bytes are stored."""

import json

import pytest
import zstandard
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Node, run_process
from ansible_collections.baremetal.kmod.plugins.module_utils._payloads import limits
from ansible_collections.baremetal.kmod.plugins.module_utils._runtimes.pulling import NodeBlobStore
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Bundle, skopeo

from tests.support.kofiles import make_ko
from tests.support.rig import Rig
from tests.support.site import bundle_of
from tests.unit.plugin_utils.images.samples import MODULES

LIMIT = 1 << 20
LARGE = bytes(3 * LIMIT)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MODULE_BYTES", LIMIT)
    monkeypatch.setattr(limits, "INDEX_BYTES", LIMIT)


def largest_in(folder):
    return max((file.stat().st_size for file in folder.rglob("*")), default=0)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({f"{MODULES}/nic.ko": LARGE}, r"nic\.ko: it is over the limit of 1 MiB for one module"),
        ({f"{MODULES}/nic.ko": make_ko("nic"), f"{MODULES}/modules.dep": LARGE}, r"modules\.dep.* over the limit"),
        ({"opt/lib/modules/7.0.0/nic.ko": LARGE}, r"It holds: 7\.0\.0 \(vermagic unreadable\)"),
    ],
    ids=["module", "index", "another kernel"],
)
def test_a_file_that_is_too_large_never_reaches_the_cache(source, ask, tmp_path, files, said):
    with pytest.raises(KmodError, match=said):
        ask(source(files), "nic")
    assert largest_in(tmp_path / "cache") < LIMIT


def test_another_kernels_large_module_is_passed_over(source, ask, tmp_path):
    assert "nic" in ask(source({f"{MODULES}/nic.ko": make_ko("nic"), "opt/lib/modules/7/nic.ko": LARGE}), "nic").modules
    assert largest_in(tmp_path / "cache") < LIMIT


def test_a_manifest_that_lists_too_much_is_refused_before_any_layer_is_fetched():
    with pytest.raises(KmodError, match="more than the limit of 32 GiB"):
        skopeo.choose(json.dumps({"layers": [{"size": 20 << 30}] * 2}).encode(), "x86_64")


def test_a_bundles_large_module_is_refused_by_its_index(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    path = bundle_of(rig, rig.nic("v1")).path
    monkeypatch.setattr(limits, "MODULE_BYTES", 10)
    with pytest.raises(KmodError, match="for one module"):
        Bundle(path, tmp_path / "site")


def test_zstd_on_a_node_writes_nothing_past_the_limit(tmp_path):
    blob_store = NodeBlobStore(Node("/", run_process), tmp_path)
    with blob_store.unpacking(blob_store.put([zstandard.compress(bytes(LIMIT))])) as chunks:
        assert b"".join(chunks) == bytes(LIMIT)
    with (
        pytest.raises(KmodError, match="for one module"),
        blob_store.unpacking(blob_store.put([zstandard.compress(LARGE)])),
    ):
        pass
    assert largest_in(tmp_path) <= LIMIT
