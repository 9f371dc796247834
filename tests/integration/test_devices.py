"""The device modules under Ansible, and our templates under the real accel-config, on a machine that is a folder."""

import json
import shutil
import subprocess

from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result
from ansible_collections.baremetal.kmod.plugins.module_utils._store import layout

from tests.lab import playbook
from tests.support import bus, sysfs
from tests.support.machine import Machine
from tests.support.preparer import Preparer
from tests.support.rig import Rig
from tests.unit.module_utils.devices.test_work_queues import SHARED, queues


def test_the_modules_prepare_and_discover_and_the_installed_runtime_does_it_again_at_boot(tmp_path):
    machine = Machine.create(tmp_path / "root")
    pf, dsa, _ = sysfs.nic(machine), sysfs.dsa(machine, 10), sysfs.sgx(machine)
    files = {"dsa.conf": "broken", "dsa-edge.conf": SHARED}
    tasks = [
        {"baremetal.kmod.sriov": {"device": pf, "vfs": "many"}, "ignore_errors": True},
        {"baremetal.kmod.sriov": {"device": "1af4:1ab0", "vfs": 1, "driver": "vfio-pci"}},
        {"baremetal.kmod.work_queues": {"family": "dsa", "templates": files, "template": "", "devices": ""}},
        {"baremetal.kmod.device_info": {}},
    ]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    run = playbook.run(tmp_path / "play.yml", playbook.inventory_of(edge=machine.host_variables()), diff=True)
    assert run.errors == f"{pf}: vfs: must be a number or max, not many. Nothing was changed."
    assert f"{pf}: bind VF 0 to vfio-pci" in run.stdout
    assert run.results("sriov")[1]["devices"][0]["vfs"] == [{"address": "0000:10:01.0", "driver": "vfio-pci"}]
    assert run.results("work_queues")[0]["devices"] == [
        {"address": dsa, "driver": "idxd", "name": "dsa10", "queues": ["wq10.0", "wq10.5"]}
    ]
    (found,) = run.results("device_info")
    assert (found["ready"], found["resources"]) == (["sgx", "dsa"], {"sgx.intel.com/epc": sysfs.EPC})

    machine.power_on()
    machine.run(["modprobe", "lab_nic"])
    for stage in ("boot", "check"):
        command = [machine.at("/usr/sbin/python"), "-I", "-S", machine.at(layout.RUNTIME), stage]
        subprocess.run(command, check=True)
    assert (sysfs.vf_drivers(machine, pf), list(sysfs.queues(machine))) == (["vfio-pci"], ["wq10.0", "wq10.5"])


def test_the_real_accel_config_takes_our_commands_and_leaves_what_we_call_right(tmp_path):
    """It sees the machine's sysfs in a mount namespace of its own. No kernel answers it there, so this does."""
    rig = Rig(tmp_path)
    machine, devices = rig.machine, Preparer(rig.link)
    sysfs.dsa(machine, 10)
    sysfs.iaa(machine, 11)
    dsa = machine.at("/sys/bus/dsa")
    machine.at("/sys/module/idxd/initstate").write_text("live\n")

    def accel_config(*arguments):
        bus.fill(dsa, {f"drivers/{name}/{file}": "" for name in ("idxd", "user") for file in ("bind", "unbind")})
        before = {file: file.read_text() for file in dsa.glob("devices/*/*") if file.is_file()}
        inside = ["sh", "-c", 'mount --bind "$0" /sys && exec "$@"', machine.at("/sys"), shutil.which("accel-config")]
        said = subprocess.run(["unshare", "-rm", *inside, *arguments], capture_output=True, text=True)
        for file, old in before.items():
            if (new := file.read_text()) != old:  # it overwrites without truncating
                file.write_text(next(new[:end] for end in range(1, 99) if new[:end] + old[end:] == new) + "\n")
        if arguments[0] == "disable-device":
            assert bus.read(dsa / "drivers/idxd/unbind") == arguments[1], said
            return Result(*bus.Bus(machine.root).run("accel-config", *arguments))
        device = dsa / "devices" / bus.read(dsa / "drivers/idxd/bind")
        assert bus.read(dsa / "drivers/user/bind").startswith(f"wq{device.name[3:]}."), said
        bus.link(device / "driver", dsa / "drivers/idxd")
        for part in (device, *(queue for queue in device.glob("wq*") if bus.read(queue / "size") != "0")):
            bus.fill(part, {"state": "enabled"})
        return Result(0, "")

    machine.programs["accel-config"] = accel_config
    for desired_devices in ((queues(), queues(family="iaa", name="iaa")), (queues(SHARED.replace("5000", "8192")),)):
        assert devices.succeed(*desired_devices).steps
        assert devices.succeed(*desired_devices).steps == []
    assert sysfs.queues(machine) == {"wq10.0": "a,]10", "wq10.5": "b//", **{f"wq11.{n}": f"iax11{n}" for n in range(4)}}
