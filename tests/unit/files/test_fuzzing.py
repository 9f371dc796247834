"""Damaged input gives a result or a KmodError. KMOD_FUZZ=20 tries twenty times as much."""

import bz2
import gzip
import json
import lzma
import os
import random
from pathlib import Path

import pytest
import yaml
import zstandard
from ansible_collections.baremetal.kmod.plugins.module_utils._devices import templates
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel import kofile, signature
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.names import is_module_name
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.action import as_input
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Bundle, Images, streams
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.signing.modules import examine
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.accelerators import load_accelerators

from tests.support.keys import pair
from tests.support.kofiles import make_ko
from tests.unit.files import damage
from tests.unit.files.samples import ACCELERATORS, ENTRY, OBJECTS
from tests.unit.module_utils.kernel.test_kofile import FULL
from tests.unit.plugin_utils.images.samples import FOLDER, KERNEL, MODULES, Link, hard_link, tar
from tests.unit.plugin_utils.jobs.bundle.test_bundles import repacked

KO_FILES = [make_ko("nic", architecture=name, **FULL) for name in ("x86_64", "ppc")]
BUNDLE = (Path(__file__).parents[1] / "plugin_utils/jobs/bundle/formats/1.tar").read_bytes()
FILES = {f"{MODULES}/nic.ko": KO_FILES[0], "fw": FOLDER, "fw/a": b"a", "fw/b": Link("a"), "fw/c": hard_link("fw/a")}
PACKERS = (gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0), zstandard.compress)


def ko_file(chance, folder):
    kofile.parse(damage.in_bytes(chance, chance.choice(KO_FILES)))


def signed_file(chance, folder):
    key = pair(kind="ecdsa")
    content, message = signature.split(key.signed(KO_FILES[0]))
    verdict = examine(content + signature.trailer(damage.in_bytes(chance, message)), key.certificate)
    assert f"{verdict.signer} {verdict.fault}".isprintable()


def tar_stream(chance, folder):
    data = damage.in_tar(chance, tar(FILES))
    (folder / "any").write_bytes(
        damage.in_bytes(chance, chance.choice(PACKERS)(data)) if chance.random() < 0.3 else data
    )
    with (folder / "any").open("rb") as file:
        for _, (member, content) in zip(range(20), streams.members(file, needs_end_mark=False), strict=False):
            if member.isreg():
                next(content, None)


def tarball(chance, folder):
    if chance.random() < 0.5:
        data = damage.in_tar(chance, tar(FILES))
    else:
        word = chance.choice([word for word in damage.WORDS if word != "\ud800"])
        how = {chance.choice(("depends", "soft_pre", "soft_post")): [word]}
        data = tar(FILES | {f"{MODULES}/nic.ko": make_ko("nic", **how), f"{MODULES}/other.ko": make_ko(word)})
    # A path is known by its size and times, so each round has a file of its own.
    (path := folder / f"{chance.random()}.tar").write_bytes(data)
    check_payload(Images(folder / "cache").payload(Source(path=str(path), firmware="/fw"), KERNEL, "x86_64", ["nic"]))


def bundle(chance, folder):
    def change(members):
        members["bundle.json"] = damage.in_data(chance, members["bundle.json"])

    data = repacked(BUNDLE, change) if chance.random() < 0.8 else damage.in_tar(chance, BUNDLE)
    (path := folder / f"{chance.random()}.tar").write_bytes(data)
    opened = Bundle(path, folder / "work")
    _spec.load(None, None, None, [], bundled=as_input(opened))
    for kit in (kit for driver in opened.index.drivers for kit in driver.payloads):
        check_payload(payload := opened.payload(kit))
        opened.files(payload.blobs())


def check_payload(payload):
    """Its names become paths and arguments on a node."""
    needs = [name for one in payload.modules.values() for name in one.depends + one.soft_pre + one.soft_post]
    assert all(map(is_module_name, payload.modules))
    assert not [name for name in needs if "/" in name or name[0] == "-" or not name.isprintable() or " " in name]
    assert not {"", ".", ".."} & {part for path in payload.firmware for part in path.split("/")}


def damaged_text(chance, data):
    text = json.dumps(damage.in_data(chance, data, (*damage.VALUES, *["RAW"] * 20)))
    return text.replace('"RAW"', chance.choice(damage.YAML))


def manifests(chance, folder):
    (folder / "any.yaml").write_text(damaged_text(chance, OBJECTS))
    spec = _spec.load("any.yaml", None, None, [folder])
    spec.data("ConfigMap", "default", "recipe")
    check_drivers(spec)


def manifest_bytes(chance, folder):
    text = yaml.safe_dump_all(OBJECTS[:2]).encode(chance.choice(("utf-8", "utf-8", "utf-16")))
    (folder / "any.yaml").write_bytes(damage.in_bytes(chance, text))
    check_drivers(_spec.load("any.yaml", None, None, [folder]))


def entries(chance, folder):
    given = damaged_text(chance, [ENTRY]) if chance.random() < 0.5 else damage.in_data(chance, [ENTRY])
    check_drivers(_spec.load(None, given, None, [folder]))


def check_drivers(spec):
    for driver in spec.drivers:
        _spec.resolve(driver, KERNEL)


def accelerators(chance, folder):
    (folder / "any.yaml").write_text(damaged_text(chance, ACCELERATORS))
    load_accelerators("any.yaml", None, {}, [folder])


def work_queues(chance, folder):
    text = json.dumps(damage.in_data(chance, json.loads(templates.built_in("dsa"))))
    text = damage.in_bytes(chance, text.encode()).decode(errors="replace") if chance.random() < 0.2 else text
    for config in templates.parse(text, "dsa").values():
        assert list(templates.parse(templates.render(config), "dsa").values()) == [config]


ROUNDS = {
    ko_file: 1500,
    signed_file: 100,
    tar_stream: 300,
    tarball: 40,
    bundle: 40,
    manifests: 150,
    manifest_bytes: 50,
    entries: 200,
    accelerators: 100,
    work_queues: 150,
}


@pytest.mark.parametrize("attempt", ROUNDS, ids=lambda attempt: attempt.__name__)
def test_damage_gives_a_result_or_a_message_that_a_terminal_can_show(attempt, tmp_path):
    outcomes = set()
    for seed in range(ROUNDS[attempt] * int(os.environ.get("KMOD_FUZZ", "1"))):
        try:
            attempt(random.Random(seed), tmp_path)
        except KmodError as error:
            assert str(error).replace("\n", "").isprintable(), seed
            outcomes.add("refused")
        else:
            outcomes.add("read")
    assert "read" in outcomes, "the damage is too coarse to reach the end of the reader"
