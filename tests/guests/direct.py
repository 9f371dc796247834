"""The real node code on a guest, called over plain SSH: under emulation Ansible's wrapping costs more than the work."""

import json
from pathlib import Path

from ansible_collections.baremetal.kmod.plugins.module_utils._codec import dumps
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.link import CutShortError, UnreachableError

from tests.lab import drivers

HOME = "/srv/direct"
_SERVE = """
import json, sys
from module_utils._entry import respond
print(json.dumps(respond(open(sys.argv[1]).read(), sys.argv[2] == "True")))
"""


def nic(variant, kernel="6.1", **fields):
    path = str(drivers.tree(variant, kernel))
    return {"name": "lab_nic", "version": variant, "path": path, "firmware": "/firmware", **fields}


def device(guest):
    """What the running lab_nic says of itself."""
    return guest.run("cat /dev/lab_nic").stdout.strip()


def modules(guest):
    return set(guest.run("cut -d' ' -f1 /proc/modules").stdout.split())


class GuestLink:
    def __init__(self, guest, folder):
        self.guest, self.folder = guest, Path(folder)
        (self.folder / "serve.py").write_text(_SERVE)
        guest.put(Path(__file__).parents[2] / "plugins/module_utils", f"{HOME}/module_utils")
        guest.put(self.folder / "serve.py", f"{HOME}/serve.py")
        guest.run("sync")

    def call(self, call, check_mode=False, limit=None):
        (self.folder / "call.json").write_text(dumps(call))
        self.guest.put(self.folder / "call.json", f"{HOME}/call.json")
        ended = self.guest.run(f"python3 {HOME}/serve.py {HOME}/call.json {check_mode}", check=False, timeout=900)
        if ended.returncode:
            raise (UnreachableError if ended.returncode == 255 else CutShortError)(ended.stderr)
        answer = json.loads(ended.stdout)
        if "refusal" in answer:
            raise KmodError(answer["refusal"])
        return json.loads(answer["answer"])

    def send(self, file):
        self.guest.put(file, f"{HOME}/payload")
        return f"{HOME}/payload"

    def reconnect(self):
        pass
