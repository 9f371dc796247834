"""Where a task is called from. A play may call one role or module several times, and each call has its own state."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.playbook.task import Task

from ...module_utils._codec import fingerprint

COLLECTION = Path(__file__).resolve().parents[3]
OUR_PLAYBOOKS = COLLECTION / "playbooks"
# The key of a registered result that names the call that it comes from.
CALL_KEY = "_kmod_call"


def is_ours(play_or_task: Any) -> bool:
    """Whether it is written in one of this collection's playbooks or roles."""
    folder = Path(play_or_task.get_path()).parent.resolve()
    return folder.is_relative_to(OUR_PLAYBOOKS) or folder.is_relative_to(COLLECTION / "roles")


def call_of(task: Any) -> str:
    """An ID that all the tasks of one call share, on every host.

    It is made of the play's own task or role that the call begins with, and of the user's lines and loop items from
    there on. The IDs of included tasks will not do: Ansible loads them anew for each batch under `serial`, and for each
    host under the free strategy. Nor will the play's, which ansible-runner changes with each batch.
    """
    chain = [task]
    while chain[-1]._parent is not None:
        chain.append(chain[-1]._parent)
    tasks = [one for one in chain if isinstance(one, Task)]
    start = chain[-1]._role or tasks[-1]
    places = [
        [str(one.get_path()), repr(one.vars.get(one.vars.get("ansible_loop_var")))] for one in tasks if not is_ours(one)
    ]
    return fingerprint([start._uuid, places])[:16]
