import json
import re

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._devices import templates
from ansible_collections.baremetal.kmod.plugins.module_utils._devices.desired import Binding, WorkQueues
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import sysfs
from tests.support.preparer import desired

SHARED = """\
[
  { "dev": "dsaX", "token_limit": 0,
    "groups": [
      { "dev": "groupX.0", "tokens_allowed": 8,
        "grouped_workqueues": [
          {"name": "a,]X", "threshold": 8, "dev": "wqX.0", "mode": "shared", "size": 16, "group_id": 0, "type": "user"},
          {"dev": "wqX.5", "mode": "shared", "size": 100, "threshold": 9, "group_id": 0, "type": "user", "name": "b//",
           "max_transfer_size": 5000, "priv": 1,},
        ],
        "grouped_engines": [{"dev": "engineX.0", "group_id": 0},],  // one is enough
      },
    ]
  },
]
"""


def queues(template="", family="dsa", devices=(), **fields):
    return desired(work_queues=WorkQueues(family, template, "dsa.conf" if template else "", devices), **fields)


def test_every_device_gets_the_default_queues_under_its_whole_number_and_is_then_left_alone(machine, devices):
    sysfs.dsa(machine, 10, load=False)
    sysfs.iaa(machine, 11, load=False)
    desired_devices = queues(), queues(family="iaa", name="iaa")
    assert devices.succeed(*desired_devices).found.ready == ("dsa", "iaa")
    names = {f"wq10.{n}": f"dpdk_10{n}" for n in range(4)} | {f"wq11.{n}": f"iax11{n}" for n in range(4)}
    assert sysfs.queues(machine) == names
    assert sysfs.queues(machine, "max_transfer_size")["wq11.0"] == "4194304"
    sysfs.take_writes(machine)
    assert devices.succeed(*desired_devices).steps == sysfs.take_writes(machine) == []
    devices.remove()
    assert sysfs.queues(machine) == {}


def test_two_shared_queues_are_what_the_plugin_multiplies_and_only_a_device_that_differs_is_disabled(machine, devices):
    sysfs.dsa(machine)
    offers = devices.succeed(queues(SHARED)).found.offers
    assert (offers, sysfs.queues(machine)) == ({"dsa.intel.com/wq-user-shared": 2}, {"wq0.0": "a,]0", "wq0.5": "b//"})
    sysfs.dsa(machine, 2)
    devices.succeed(queues(SHARED))
    machine.write("/sys/bus/dsa/devices/wq2.5/threshold", "3\n")
    sysfs.take_writes(machine)
    devices.succeed(queues(SHARED))
    assert sysfs.take_writes(machine) == ["accel-config disable-device dsa2", "accel-config load-config -e"]
    assert sysfs.queues(machine, "threshold")["wq2.5"] == "9"


def test_queues_that_were_there_come_back_after_a_failure_and_on_removal(machine, devices):
    sysfs.dsa(machine)
    devices.succeed(queues(SHARED.replace("b//", r"\u0058")))
    machine.at("/var/lib/baremetal-kmod-devices.json").unlink()
    before = [sysfs.queues(machine, key) for key in ("name", "size", "mode", "threshold")]
    assert before[0]["wq0.5"] == "X"
    broken = SHARED.replace("wqX.5", "wqX.6").replace('"priv": 1', '"driver_name": "nosuch"')
    message = devices.refusal(queues(broken))
    assert "load-config failed for dsa0. The change was rolled back.\n  accel-config: Invalid wq driver" in message
    assert [sysfs.queues(machine, key) for key in ("name", "size", "mode", "threshold")] == before
    devices.succeed(queues())
    devices.remove()
    assert [sysfs.queues(machine, key) for key in ("name", "size", "mode", "threshold")] == before


def test_iaa_is_not_taken_from_zswap_which_is_no_client_between_its_requests(machine, devices):
    def algorithms(references):
        entry = "name     : deflate\nmodule   : {}\npriority : 300\nrefcnt   : {}\nselftest : passed\n\n"
        machine.write("/proc/crypto", entry.format("iaa_crypto", references) + entry.format("deflate", 9))

    iaa = sysfs.iaa(machine)
    devices.succeed(queues(templates.built_in("iaa").replace('_name": "user"', '_name": "crypto"'), "iaa"))
    algorithms(65)
    assert f"{iaa} is in use by the kernel's compression" in devices.refusal(queues(family="iaa"))
    algorithms(1)
    assert devices.succeed(queues(family="iaa"), check_only=True).steps


def test_dsa_goes_to_vfio_and_back_but_not_while_a_queue_has_a_client(machine, devices):
    dsa = sysfs.dsa(machine)
    devices.succeed(queues())
    clients = machine.write("/sys/bus/dsa/devices/wq0.1/clients", "1\n")
    for change in (queues(SHARED), desired(binding=Binding()), queues(state="absent")):
        assert f"{dsa} is in use by a client of wq0.1" in devices.refusal(change)
    clients.write_text("0\n")
    assert devices.succeed(desired("vfio", binding=Binding()), prune=("test",)).found.ready == ("dsa",)
    assert sysfs.driver(machine, dsa) == "vfio-pci"
    assert devices.succeed(desired("vfio", binding=Binding()), prune=("test",)).steps == []
    devices.succeed(queues(), prune=("test",))
    assert (sysfs.driver(machine, dsa), len(sysfs.queues(machine))) == ("idxd", 4)
    devices.remove()
    assert (sysfs.driver(machine, dsa), sysfs.read(machine, dsa, "driver_override")) == ("idxd", "(null)")
    assert sysfs.queues(machine) == {}


def test_a_template_or_an_entry_may_name_its_devices(machine, devices):
    for number in (0, 2, 4):
        sysfs.dsa(machine, number)
    done = devices.succeed(queues(SHARED.replace("X", "2")), queues(devices=("dsa4",), name="one"))
    assert "the template has nothing for dsa0" in done.warnings[0]
    assert list(sysfs.queues(machine)) == ["wq2.0", "wq2.5", "wq4.0", "wq4.1", "wq4.2", "wq4.3"]
    assert "this node has no dsa6, only 0000:10:00.0 = dsa0" in devices.refusal(queues(devices=("dsa6",)))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"size": 100', '"size": 113', "the sizes of the work queues add up to 129, and dsa0 has room for 128"),
        ("wqX.5", "wqX.8", "dsa0 has no wq0.8: it has 8 of that kind"),
        ("", "", "dsa0 cannot have a shared work queue"),
        ('"size": 100,', '"size": 100', "dsa.conf: line 7: it is not JSON"),
        ('"size": 100', '"size": "big"', 'dsa.conf: wq0.5: size: must be a number from 1 to 65535, not "big"'),
        ('"size": 100,', "", "wq0.5: size is missing"),
        ('"threshold": 9', '"treshold": 9', "wq0.5: treshold: unknown setting; did you mean threshold?"),
        ('"threshold": 9', '"threshold": 101', "a shared queue needs one from 1 to its size"),
        ('"group_id": 0},]', '"group_id": 1},]', "no engine is in group 0"),
        ("dsaX", "iaxX", '"dev" must be dsaX'),
        ("wqX.5", "wqX.0", "wq0.0 is given twice"),
        (SHARED, "[" * 5000, "nested too deeply"),
        (SHARED, " " * 300_000, "it is longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_template_is_named_before_anything_changes(machine, devices, old, new, cause):
    sysfs.dsa(machine, pasid=False)
    before = machine.files()
    assert cause in devices.refusal(queues(SHARED.replace(old, new)))
    assert (machine.files(), sysfs.take_writes(machine)) == (before, [])


def test_a_missing_accel_config_is_named_and_a_module_loaded_only_to_look_goes_again(machine, devices):
    sysfs.dsa(machine, load=False)
    assert "has no wq0.8" in devices.refusal(queues(SHARED.replace("wqX.5", "wqX.8")))
    machine.at("/usr/sbin/accel-config").unlink()
    assert "accel-config is not on this node" in devices.refusal(queues())
    assert (machine.modules, machine.at("/var/lib/baremetal-kmod").exists()) == ({}, False)


def test_a_template_reads_the_same_however_it_was_saved():
    clean = templates.parse(SHARED, "dsa", number=12)
    rendered = templates.render(clean["dsa12"])
    saved = ["\ufeff" + SHARED.replace("\n", "\r\n"), SHARED.replace("\n", "\r"), f"/* ours, */\n{SHARED}", rendered]
    assert all(templates.parse(text, "dsa", number=12) == clean for text in saved)
    first = json.loads(rendered)[0]["groups"][0]["grouped_workqueues"][0]
    assert list(first) == ["dev", "mode", "size", "group_id", "type", "name", "driver_name", "threshold"]


def test_a_nodes_own_template_comes_first():
    files = {"dsa.conf": "all", "dsa-edge.conf": "mine"}
    chosen = [templates.choose(files, *asked)[1] for asked in (("dsa", "edge"), ("dsa", "core"), ("iaa", "edge"))]
    assert chosen == ["mine", "all", ""]


TOKENS = re.findall(r'"[^"]*"|\w+|\S|\s+', SHARED)
STRAYS = st.sampled_from(["", "null", "[]", "{}", "-1", "1.5", "true", '"', '"X"', "/*", "9" * 5000, *TOKENS])


@settings(max_examples=150)
@given(st.dictionaries(st.integers(0, len(TOKENS) - 1), STRAYS, max_size=2))
def test_a_damaged_template_is_refused_in_words_or_survives_being_written_again(damage):
    try:
        parsed = templates.parse("".join(damage.get(at, token) for at, token in enumerate(TOKENS)), "dsa", "t.conf")
    except KmodError as error:
        assert str(error).startswith("t.conf: ")
    else:
        assert all(templates.parse(templates.render(one), "dsa") == {name: one} for name, one in parsed.items())
