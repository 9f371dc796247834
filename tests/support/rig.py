"""A controller and a fake machine joined in one process, with a driver in several builds to apply."""

import json
import shutil
import uuid
from pathlib import Path

from ansible_collections.baremetal.kmod.plugins.module_utils import _agent
from ansible_collections.baremetal.kmod.plugins.module_utils._codec import decode, dumps
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.job import apply
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.options import Options
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import BuildSettings, ImageBuilder

from tests.support.kofiles import make_ko
from tests.support.machine import KERNEL, NEXT_KERNEL, Machine


def write_tree(folder, build, kernels=(KERNEL, NEXT_KERNEL), core=None, **traits):
    """lab_nic and lab_aux on lab_core. A build called fails, hangs, oopses or panics does so."""
    folder = Path(folder)
    for kernel in kernels:
        nic = {
            "depends": ["lab_core", "uio"],
            "parameters": ["val", "msg", "secret"],
            "info": {"lab": build, "firmware": "lab/nic.bin"},
            "kernel": kernel,
            **traits,
        }
        files = {
            "lab_core": make_ko("lab_core", kernel=kernel, build=core or build, exports={"lab_call": 5}),
            "lab_nic": make_ko("lab_nic", build=build, **nic),
            "lab_aux": make_ko("lab_aux", kernel=kernel, build=build, depends=["lab_core"]),
            "lab_solo": make_ko("lab_solo", kernel=kernel, build=build, depends=["uio"], info={"lab": build}),
        }
        (folder / f"opt/lib/modules/{kernel}").mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / f"opt/lib/modules/{kernel}/{name}.ko").write_bytes(content)
    (folder / "firmware/lab/more").mkdir(parents=True, exist_ok=True)
    (folder / "firmware/lab/nic.bin").write_text(build)
    (folder / f"firmware/lab/more/{build}.bin").write_text(f"only in {build}")
    return folder


class DirectLink:
    """All that crosses it is JSON, as over SSH."""

    def __init__(self, machine):
        self.machine = machine
        self.calls, self.sent, self.reboots = [], [], 0
        self.coldplug = ()

    def call(self, call, check_mode=False, limit=None):
        self.calls.append(call.operation)
        received = decode(_agent.Call, json.loads(dumps(call)))
        return json.loads(json.dumps(_agent.serve(self.machine.node(), received, check_mode)))

    def send(self, file):
        self.sent.append(shutil.copy(file, self.machine.at(f"/kernel/sent-{len(self.sent)}")))
        return str(self.sent[-1])

    def reconnect(self):
        pass

    def reboot(self, timeout):
        self.reboots += 1
        self.machine.boot(coldplug=self.coldplug)


class Controller:
    """The main job, without Ansible around it."""

    def __init__(self, folder, link):
        self.folder, self.link = Path(folder), link

    def apply(self, *entries, **options):
        spec = _spec.load(None, list(entries), None, [self.folder])
        images = Images(self.folder / "cache")
        chosen, builder = Options("edge", **options), image_builder_in(self.folder, spec, images)
        outcome, self.predicted = apply(spec, chosen, self.link, images, lambda: None, image_builder=builder)
        return outcome

    def succeed(self, *entries, **options):
        outcome = self.apply(*entries, **options)
        assert not outcome.failed, outcome.message
        return outcome


def image_builder_in(folder, spec, images, connect=lambda: None):
    """For a run of its own."""
    return ImageBuilder(spec, images, connect, BuildSettings(Path(folder, f"run-{uuid.uuid4()}")))


class Rig(Controller):
    def __init__(self, folder, **machine):
        self.machine = Machine.create(Path(folder) / "root", **machine)
        super().__init__(folder, DirectLink(self.machine))

    def tree(self, build, **traits):
        folder = self.folder / "trees" / build
        return folder if folder.exists() and not traits else write_tree(folder, build, **traits)

    def nic(self, build, **fields):
        return self.driver("lab_nic", build, **{"firmware": "/firmware", **fields})

    def driver(self, name, build, **fields):
        return {"name": name, "version": build, "path": str(self.tree(build)), **fields}

    def apply(self, *entries, **options):
        self.link.calls.clear()
        self.machine.commands.clear()
        return super().apply(*entries, **options)

    def kernel_commands(self):
        """The loads and unloads of the last run, as `rmmod lab_nic`."""
        changing = (words for words in self.machine.commands if words[0] in ("insmod", "rmmod") or "--" in words)
        return [f"{words[0]} {self._module_of(words)}" for words in changing]

    def _module_of(self, words):
        if words[0] == "insmod":
            content = Path(words[1]).read_bytes() if Path(words[1]).exists() else b"name=?\0"
            return content.partition(b"name=")[2].partition(b"\0")[0].decode()
        return words[-1] if words[0] == "rmmod" else words[words.index("--") + 1]
