"""Several fake machines under one rollout, each host in a thread of this process as it is in a worker of Ansible's."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.job import apply
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.apply.options import Options
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.board import Board
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.phases import Rollout
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.policy import RolloutPolicy
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.sharing import SharedBudget
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.turn import Turn
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.slices import slicing_from

from tests.support.rig import Rig, image_builder_in


class FleetRig:
    def __init__(self, folder, names="abc", connect=lambda: None):
        self.folder, self.connect = Path(folder), connect
        self.rigs = {name: Rig(self.folder / name) for name in names}
        self.machines = {name: rig.machine for name, rig in self.rigs.items()}
        self.nic, self.driver = self.rigs[names[0]].nic, self.rigs[names[0]].driver
        self.forks = 2
        self.views = []  # of the board, at each time that the report would be written

    def _parts(self, name, entries, options):
        spec = _spec.load(None, list(entries), None, [self.folder])
        return spec, Options(name, **options), self.rigs[name].link, Images(self.folder / "cache")

    def apply(self, name, *entries, **options):
        return apply(*self._parts(name, entries, options), self.connect)[0]

    def install(self, *entries, on=None):
        for name in on or self.rigs:
            self.rigs[name].succeed(*entries)

    def roll(self, *entries, options=None, only=None, slice_of="", duration=60, narrowed=False, **policy):
        slicing = slicing_from({"kernel_modules_slice_of": slice_of}, list(only or self.rigs))
        slicing = replace(slicing, duration=duration, narrowed=narrowed)
        board = Board(Path(tempfile.mkdtemp(dir=self.folder)))
        budget = SharedBudget(board.folder, self.connect, slicing)

        def publish():
            self.views.append({entry.outcome.host: entry.outcome.rollout for entry in board.entries()})

        def part(phase, place, name):
            spec, chosen, link, images = self._parts(name, entries, options or {})
            builder = image_builder_in(self.folder, spec, images, self.connect)
            turn = Turn(spec, chosen, RolloutPolicy(**policy), link, images, self.connect, builder)
            rollout = Rollout(turn, board, budget, publish)
            if phase == "survey":
                rollout.survey(place)
            elif board.get(place).is_due(phase):
                rollout.act(phase, board.get(place))

        for phase in ("survey", "mend", "roll", "settle", "finish"):
            if phase == "finish":
                budget.close()
            with ThreadPoolExecutor(self.forks) as pool:
                for job in [pool.submit(part, phase, *host) for host in enumerate(only or self.rigs)]:
                    job.result()
        return {entry.outcome.host: entry.outcome for entry in board.entries()}

    def builds(self):
        """Of lab_nic on each machine, by the firmware that it read."""
        return [machine.running().get("lab_nic", (0, 0, [None]))[2][0] for machine in self.machines.values()]

    def break_build(self, name, build):
        """That build of lab_nic does not load on that machine."""
        machine = self.machines[name]

        def insmod(path, *parameters):
            doomed = f"lab={build}\0".encode() in Path(path).read_bytes()
            return machine._insmod(path, *parameters, *["val=bad"] * doomed)

        machine.programs["insmod"] = insmod


def results(outcomes):
    return [outcome.rollout for outcome in outcomes.values()]
