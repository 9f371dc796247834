"""The action plugin of `kmod_rollout`: one host's part in one phase of a rollout."""

from __future__ import annotations

import contextlib
import functools
import time
from dataclasses import replace
from typing import Any, ClassVar

from ..module_utils._codec import encode, fingerprint
from ..module_utils._errors import KmodError
from ..plugin_utils._ansible.build import image_builder_for
from ..plugin_utils._ansible.drivers import DriverAction
from ..plugin_utils._ansible.link import AnsibleLink
from ..plugin_utils._ansible.results import plugin_errors
from ..plugin_utils._ansible.rollout_policy import POLICY_ARGUMENTS, policy_from
from ..plugin_utils._ansible.slices import slicing_of
from ..plugin_utils._jobs.merged_report import Account, give_account
from ..plugin_utils._jobs.rollout.board import Board, HostEntry, all_entries
from ..plugin_utils._jobs.rollout.budget import FileBudget
from ..plugin_utils._jobs.rollout.phases import Rollout, withdraw
from ..plugin_utils._jobs.rollout.sharing import SharedBudget
from ..plugin_utils._jobs.rollout.turn import Turn
from ..plugin_utils._models.option import ArgumentSpec
from ..plugin_utils._models.outcome import Outcome, also_failed

_UNORDERED = ("free", "host_pinned")
_HOSTS_A_SECOND = 20


class ActionModule(DriverAction):
    ARGUMENTS: ClassVar[ArgumentSpec] = {
        **DriverAction.ARGUMENTS,
        "phase": {"type": "str", "choices": ["survey", "mend", "roll", "settle", "finish"], "required": True},
        "policy": {"type": "dict", "options": POLICY_ARGUMENTS},
        "report": {"type": "path"},
    }

    _budget: SharedBudget | None = None

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._perform(arguments)
        except (KmodError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # the task's timeout is no Exception
            # Ansible drops the host. The others must count it as failed, and not wait for it.
            if not self._entry().outcome.failed:
                self.refusal(KmodError(f"its task was cut short in the phase {arguments['phase']}"))
            raise

    def _perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        phase = arguments["phase"]
        if phase == "survey":
            unfit = self._why_play_is_unfit()
            return {"failed": True, "msg": unfit} if unfit else self._take_part(arguments, None)
        entry = self._board.get(self._place)
        closes = phase == "finish" and not (self.check_mode or entry.outcome.left_alone)
        if closes and self._board.is_first_to("close"):
            self._join(arguments).close()
        obstacles = plugin_errors(self.variables) if phase == "mend" and not self.check_mode else []
        if obstacles and entry.phase:
            self._join(arguments)
            raise KmodError("\n".join(obstacles))
        if self.check_mode or not entry.is_due(phase):
            return self._answer(entry.outcome, acted=False) | _foreseen(entry)
        return self._take_part(arguments, entry)

    def _why_play_is_unfit(self) -> str:
        play, variables = self.play, self.variables
        rule = "A rollout surveys every host before it changes one, and sets its own pace"
        if str(play.strategy).endswith(_UNORDERED):
            return f"{rule}, so it cannot run under the {play.strategy} strategy. Give its play `strategy: linear`."
        if play.serial and len(variables["ansible_play_batch"]) < len(variables["ansible_play_hosts"]):
            return f"{rule}, so it cannot run under `serial`. Use kernel_modules_rollout_max_unavailable instead."
        return ""

    def _join(self, arguments: dict[str, Any]) -> SharedBudget:
        connect = functools.cache(functools.partial(self.connect, arguments))
        self._budget = SharedBudget(self._board.folder, connect, slicing_of(self), self.check_mode)
        return self._budget

    def _take_part(self, arguments: dict[str, Any], entry: HostEntry | None) -> dict[str, Any]:
        budget = self._join(arguments)
        policy, options, spec = policy_from(arguments["policy"]), self.options(arguments), self.load_spec(arguments)
        board, connect = self._board, budget.connect
        path = self.destination(arguments["report"])
        # A slice's account crosses the network, with those of all the others.
        pause = len(self.variables["ansible_play_hosts_all"]) // _HOSTS_A_SECOND if budget.is_sliced else 0

        def publish() -> None:
            if (path or budget.is_sliced) and (not pause or board.is_first_to(f"{time.monotonic() // pause}.told")):
                account = Account("rollout", False, [one.outcome for one in all_entries(self.rollout_path)])
                give_account(account, budget.slicing, connect, path)

        with contextlib.closing(AnsibleLink(self)) as link:
            images = self.images(arguments)
            turn = Turn(spec, options, policy, link, images, connect, image_builder_for(self, arguments, spec, images))
            rollout = Rollout(turn, board, budget, publish)
            outcome = rollout.act(arguments["phase"], entry) if entry else rollout.survey(self._place)
        answer = self._answer(outcome, acted=entry is None or outcome.steps != entry.outcome.steps)
        return {**link.extras, **answer}

    def refusal(self, error: KmodError) -> dict[str, Any]:
        """Bad input fails the host like anything else: at the end, and within the failure budget."""
        entry = self._entry()
        outcome = entry.outcome
        if str(error) not in outcome.message:
            outcome = replace(also_failed(outcome, str(error)), rollout="failed")
            withdraw(self._board, self._budget or FileBudget(self._board.folder), replace(entry, outcome=outcome))
        return self._answer(outcome, acted=False)

    def _entry(self) -> HostEntry:
        try:
            return self._board.get(self._place)
        except FileNotFoundError:
            return HostEntry(self._place, Outcome(self._host, str(self.given.get("node_name") or self._host)))

    def _answer(self, outcome: Outcome, acted: bool) -> dict[str, Any]:
        result = self._result(outcome, outcome.failed)
        if not acted:
            # They have been shown.
            result = {name: value for name, value in result.items() if name not in ("diff", "warnings")}
        return {**result, "changed": acted and outcome.changed}

    @property
    def _place(self) -> int:
        return int(self.variables["ansible_play_hosts_all"].index(self.variables["inventory_hostname"]))

    @functools.cached_property
    def _board(self) -> Board:
        cluster = fingerprint(str(self.given.get("cluster_name") or "").strip())
        folder = self.rollout_path / cluster
        folder.mkdir(parents=True, exist_ok=True)
        return Board(folder)


def _foreseen(entry: HostEntry) -> dict[str, Any]:
    return {"predicted_node": encode(entry.predicted)} if entry.predicted else {}
