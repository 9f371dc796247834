"""Small files that once cost a traceback, gigabytes, minutes, or a file outside its folder."""

import gzip
import struct
import tarfile

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._devices import templates
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel import kofile
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.names import name_of_file
from ansible_collections.baremetal.kmod.plugins.module_utils._payloads import limits
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.schema.documents import read_documents
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.schema.problems import Findings

from tests.support.accelerators import template
from tests.support.kofiles import GLOBAL, make_ko
from tests.unit.files.damage import extended_header
from tests.unit.plugin_utils.images.samples import KERNEL, MODULES, tar
from tests.unit.plugin_utils.jobs.build.test_compiling import CONF, compile_tree

DRIVER = tar({f"{MODULES}/nic.ko": make_ko("nic")})


@pytest.fixture
def payload(tmp_path):
    def payload(data):
        (tmp_path / "nic.tar").write_bytes(data)
        return Images(tmp_path / "cache").payload(Source(path=f"{tmp_path}/nic.tar"), KERNEL, "x86_64", ["nic"])

    return payload


@pytest.mark.parametrize(
    "files",
    [
        {"nic.ko": make_ko("nic", depends=["../../x"]), "other.ko": make_ko("../../x")},
        {"nic.ko": make_ko("nic", imports=["f"]), "other.ko": make_ko("/x", exports=["f"])},
        {"nic.ko": make_ko("nic", depends=["a\ninstall b c"])},
        {"nic.ko": make_ko("nic"), "modules.softdep": b"softdep nic pre: /tmp/x.ko\n"},
    ],
    ids=["own name", "exporter", "dependency", "softdep"],
)
def test_a_name_that_would_be_a_path_or_a_line_on_the_node_is_refused(payload, files):
    with pytest.raises(KmodError, match=r"nic\.ko: '.*' cannot be the name of a module"):
        payload(tar({f"{MODULES}/{name}": content for name, content in files.items()}))


def test_a_soft_dependency_may_be_an_alias(payload):
    data = tar({f"{MODULES}/nic.ko": make_ko("nic", soft_pre=["platform:gpio", "gcm(aes)"])})
    assert payload(data).modules["nic"].soft_pre == ("platform:gpio", "gcm(aes)")


def test_long_paths_and_binary_attributes_are_sound_extended_headers(payload):
    fields = {"SCHILY.xattr.user.a": "\0\n1 a=b\n" * 500, "path": f"{MODULES}/{'été/' * 200}nic.ko"}
    assert list(payload(extended_header(fields) + DRIVER).modules) == ["nic"]


@pytest.mark.parametrize("line", ["PACKAGE_NAME=../../x", "PACKAGE_VERSION=..", "DEST_MODULE_NAME[1]=../x"])
def test_dkms_conf_cannot_put_a_path_in_place_of_a_name(tmp_path, line):
    assert "in place of a name or version" in compile_tree(tmp_path, {"dkms.conf": CONF + line})


def with_symbols_at(offsets):
    data = make_ko("nic", imports=["a" * 60_000] + ["b"] * len(offsets))
    old = struct.pack("<IBBHQQ", 60_002 + 2 * (len(offsets) - 1), GLOBAL, 0, 0, 0, 0)
    rows = [struct.pack("<I", offset) + old[4:] for offset in offsets]
    assert old * len(rows) in data
    return data.replace(old * len(rows), b"".join(rows))


def test_symbols_may_share_a_name_but_not_swell_a_small_file():
    assert kofile.parse(with_symbols_at([1, 59_999] * 1000)).imports == {"a" * 60_000, "aa"}
    with pytest.raises(KmodError, match="string tables is damaged"):
        kofile.parse(with_symbols_at(range(1, 2000)))


def cut_sparse_header():
    header = bytearray(DRIVER[:512])
    header[156], header[482], header[148:156] = tarfile.GNUTYPE_SPARSE[0], 1, b" " * 8
    header[148:156] = b"%06o\0 " % sum(header)
    return bytes(header)


def loose_records():
    return (
        extended_header({"comment": "x" * 20_000}).replace(b"00020018 comment=", b"2 " * 8 + b"2").replace(b"xx", b"2 ")
    )


def endless_sparse_map():
    header = extended_header({"GNU.sparse.major": 1, "GNU.sparse.minor": 0})
    return gzip.compress(header + DRIVER[:512] + b"9999999999\n" + b"0\n" * 2**17)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (cut_sparse_header(), "damaged"),
        (tar({"a": b""})[:512] + cut_sparse_header(), "damaged or truncated"),
        (gzip.compress(tar({"a": b""})[:512]) + endless_sparse_map(), "impossible size"),
        (extended_header(dict.fromkeys(range(200), "a"), b"g") + DRIVER, "too many fields"),
        (extended_header({"comment": "1" * 20_000}) + DRIVER, "damaged"),
        (tar({"a": b""})[:512] + loose_records() + DRIVER, "header is malformed"),
        (tar({f"{top}/{'a/' * 600}b": b"" for top in "xy"}), "limit of 1,000 files"),
    ],
    ids=["first header", "later header", "sparse map", "global header", "digits", "loose records", "implied folders"],
)
def test_an_archive_cannot_get_round_the_limits(payload, monkeypatch, data, message):
    monkeypatch.setattr(limits, "FILES", 1000)
    monkeypatch.setattr(limits, "INDEX_BYTES", 1 << 16)
    with pytest.raises(KmodError, match=message):
        payload(data)


def test_a_module_file_is_known_by_its_whole_last_name():
    names = ("a" * 10**6, "a.ko\n", "a.ko/b", "a/b-c.ko.xz")
    assert list(map(name_of_file, names)) == [None, None, None, "b_c"]


@pytest.mark.parametrize("text", ["52:54:00:12:34:56", "1" + ":1" * 200 + ".0", "0x" + "f" * 4000], ids=len)
def test_what_is_no_number_to_kubernetes_stays_text(text):
    (document,) = read_documents(f"[{text}, 0x10, 1.5]", "any.yaml", Findings())
    assert document.value == [text, 16, 1.5]


def test_a_templates_words_cannot_drive_the_terminal():
    with pytest.raises(KmodError, match=r"not \\x1b\[2J$"):
        templates.parse(template("app").replace("wqX.0", "\\u001b[2J"), "dsa")
