import struct

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel import architectures, elf, kofile
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.kofiles import build_id, build_id_note, make_ko

FULL = {
    "depends": ["snd-pcm", "uio"],
    "soft_pre": ["crc32c"],
    "soft_post": ["a-b"],
    "parameters": ["max-vfs"],
    "imports": ["printk"],
    "weak_imports": ["maybe"],
    "versions": {"printk": 0xFEDCBA98},
    "exports": {"with_crc": 0x87654321, "without": None},
    "signed": True,
    "info": {"parm": "debug:How much: 0 or 1"},
}
SAMPLE = make_ko("nic", **FULL)


@pytest.mark.parametrize("architecture", architectures.ARCHITECTURES)
def test_every_fact_is_read_in_each_width_and_byte_order(architecture):
    assert kofile.parse(make_ko("snd-aloop", architecture=architecture, **FULL)) == kofile.KoFile(
        name="snd_aloop",
        build_id=build_id("snd_aloop"),
        vermagic="6.1.0-1-amd64 SMP preempt mod_unload modversions",
        architecture=architecture,
        depends=("snd_pcm", "uio"),
        soft_pre=("crc32c",),
        soft_post=("a_b",),
        parameters=("debug", "max_vfs"),
        signed=True,
        imports=frozenset({"printk"}),
        versions={"printk": 0xFEDCBA98},
        exports={"with_crc": 0x87654321, "without": None},
    )


def test_a_bare_module_has_empty_facts():
    facts = kofile.parse(make_ko("a", sections={".modinfo": b"vermagic=3.10.0\0", ".note.gnu.build-id": b""}))
    assert (facts.name, facts.build_id, facts.depends, facts.signed, facts.versions) == ("", "", (), False, {})


@pytest.mark.parametrize(
    "sections",
    [
        {"__version_ext_names": b"printk\0kfree\0\0", "__version_ext_crcs": struct.pack("<II", 1, 2)},
        {"__versions": struct.pack("<II8sII8s9x", 16, 1, b"printk", 16, 2, b"kfree")},
    ],
    ids=["extended", "variable length"],
)
def test_newer_forms_of_symbol_versions_are_read(sections):
    assert kofile.parse(make_ko("a", sections=sections)).versions == {"printk": 1, "kfree": 2}


def test_a_module_cut_anywhere_is_refused():
    unsigned = len(make_ko("nic", **FULL | {"signed": False}))
    for size in set(range(len(SAMPLE))) - {unsigned}:
        with pytest.raises(KmodError, match="not a valid kernel module"):
            kofile.parse(SAMPLE[:size])


@given(st.dictionaries(st.integers(0, len(SAMPLE) - 1), st.integers(0, 255), min_size=1, max_size=30))
@example({62: 255})
def test_damage_gives_facts_or_a_clear_error(edits):
    data = bytes(edits.get(index, byte) for index, byte in enumerate(SAMPLE))
    try:
        assert isinstance(kofile.parse(data).vermagic, str)
    except KmodError as error:
        assert str(error).startswith("not a valid kernel module: ")


@given(st.binary(min_size=1, max_size=32), st.integers(1, 16))
def test_a_note_gives_its_build_id_only_when_whole(identity, cut):
    note = build_id_note(identity.hex())
    assert (elf.build_id(note, "="), elf.build_id(note[:-cut], "=")) == (identity.hex(), "")


@pytest.mark.parametrize(
    ("machine", "name"),
    [("x86_64", "x86_64"), ("i686", "i386"), ("armv7l", "arm"), ("armv8l", "aarch64"), ("sparc64", "sparc64")],
)
def test_uname_is_spelt_as_modules_are(machine, name):
    assert architectures.architecture_of(machine) == name


@pytest.mark.parametrize(
    ("machine", "name"),
    [("x86_64", "amd64"), ("armv8l", "arm64"), ("armv5tel", "arm"), ("i486", "386"), ("sparc64", "sparc64")],
)
def test_a_machine_has_gos_name_for_its_kernel(machine, name):
    assert architectures.go_name(machine) == name
