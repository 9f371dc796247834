"""The `devices` call, over a link to a fake machine or a guest."""

from ansible_collections.baremetal.kmod.plugins.module_utils._agent import Call
from ansible_collections.baremetal.kmod.plugins.module_utils._codec import decode
from ansible_collections.baremetal.kmod.plugins.module_utils._devices.desired import DesiredDevice, Preparation, Sriov
from ansible_collections.baremetal.kmod.plugins.module_utils._devices.findings import Prepared


def desired(name="it", owner="test", **fields):
    return DesiredDevice(owner, name, **fields)


def sriov(device, vfs=None, driver="", **fields):
    return desired(device, sriov=Sriov(device, vfs, driver), **fields)


class Preparer:
    def __init__(self, link):
        self.link = link

    def run(self, *desired_drivers, check_mode=False, **options):
        answer = self.link.call(Call("devices", devices=Preparation(desired_drivers, **options)), check_mode)
        return decode(Prepared, answer["prepared"])

    def succeed(self, *desired_drivers, **options):
        done = self.run(*desired_drivers, **options)
        assert not done.errors, done.errors
        return done

    def refusal(self, *desired_drivers, **options):
        done = self.run(*desired_drivers, **options)
        assert done.errors and not done.steps
        return "\n".join(done.errors)

    def remove(self):
        return self.succeed(prune=("test",))

    def discover(self, **options):
        return self.succeed(**options).found
