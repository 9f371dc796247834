"""The way to a node, over the task's own connection."""

from __future__ import annotations

import contextlib
import json
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._agent import Call
from ...module_utils._bytecode import packed
from ...module_utils._codec import dumps
from ...module_utils._errors import KmodError
from ...module_utils._inspection import CHANGING
from .._jobs.apply.link import CutShortError, UnreachableError
from .._models.plain import plain
from .._models.waiting import interrupts_deferred
from .action import Action
from .verbosity import without_raw_output

# Packed as the plugin loads, so that Ansible's workers inherit it.
_CODE = packed()


class _Silence(BaseException):
    """Not an Exception, which the connection plugin would catch and retry."""


class AnsibleLink:
    def __init__(self, action: Action) -> None:
        self._action = action
        self._unreachable = False
        # The discovered interpreter, which later tasks would otherwise look for again.
        self.extras: dict[str, Any] = {}

    def call(self, call: Call, check_mode: bool = False, limit: int | None = None) -> dict[str, Any]:
        arguments = {"call": dumps(call), "code": _CODE, "dry": check_mode}
        # The node's code finishes a change whatever signal it gets. Here it is our own child, so we wait for it.
        awaited = call.operation in CHANGING and not check_mode and self._action._connection.transport == "local"
        with interrupts_deferred() if awaited else contextlib.nullcontext(), self._errors(), _time_limit(limit):
            answer = self._execute(arguments)
        self._unreachable = False
        if "ansible_facts" in answer:
            self.extras["ansible_facts"] = answer["ansible_facts"]
        if answer.get("refusal"):
            raise KmodError(plain(answer["refusal"]))
        if answer.get("failed"):
            output = str(answer.get("module_stderr") or answer.get("module_stdout") or "").strip()
            output = output.partition('"answer":')[0]  # one that was cut short may hold a secret
            # The newest ansible-core gives a module's crash no `msg`.
            crash = getattr(getattr(answer.get("exception"), "event", None), "msg", None)
            said = str(answer.get("msg") or crash or "the module failed on the node").strip()
            raise CutShortError(f"{said} {output[-1000:]}".strip())
        return dict(json.loads(answer["answer"]))

    @without_raw_output()
    def _execute(self, arguments: dict[str, Any]) -> Any:
        return self._action._execute_module("baremetal.kmod.kmod_agent", arguments, task_vars=self._action.variables)

    def send(self, file: Path) -> str:
        action, shell = self._action, self._action._connection._shell
        with self._errors():
            folder = shell.tmpdir or action._make_tmp_path()
            remote = shell.join_path(folder, file.name)
            action._transfer_file(str(file), remote)
        return str(remote)

    def reconnect(self) -> None:
        with contextlib.suppress(AnsibleError, UnreachableError), self._errors(), _time_limit(30):
            self._action._connection.reset()

    def reboot(self, timeout: int) -> None:
        action = self._action
        self.close()
        task = action._task.copy()
        task.args = {"reboot_timeout": timeout, "msg": "baremetal.kmod is activating a driver"}
        reboot = action._shared_loader_obj.action_loader.get(
            "ansible.builtin.reboot",
            task=task,
            connection=action._connection,
            play_context=action._play_context,
            loader=action._loader,
            templar=action._templar,
            shared_loader_obj=action._shared_loader_obj,
        )
        with self._errors():
            result = reboot.run(task_vars=action.variables)
        if result.get("failed"):
            kind = UnreachableError if result.get("rebooted") else KmodError
            raise kind(f"the reboot failed: {result.get('msg')}")

    def close(self) -> None:
        shell = self._action._connection._shell
        if shell.tmpdir and not self._unreachable:
            with contextlib.suppress(AnsibleError):
                self._action._remove_tmp_path(shell.tmpdir)
        shell.tmpdir = None

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (AnsibleConnectionFailure, _Silence) as error:
            self._unreachable = True
            raise UnreachableError(str(error).strip()) from None
        except AnsibleError as error:
            raise KmodError(str(error)) from None


@contextlib.contextmanager
def _time_limit(seconds: int | None) -> Iterator[None]:
    """SSH can wait for a quarter of an hour on a link that has silently gone."""
    if seconds is None or signal.getitimer(signal.ITIMER_REAL)[0]:  # the task's own timeout has the alarm
        yield
        return

    def expire(*__: object) -> None:
        raise _Silence(f"no answer within {seconds} s")

    before = signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
