"""Where a task is called from. A play may call one role or module several times, and each call has its own state."""

from pathlib import Path
from typing import Any

from ...module_utils._codec import fingerprint
from .internals import callers_of, id_of, place_of

COLLECTION = Path(__file__).resolve().parents[3]
OUR_PLAYBOOKS = COLLECTION / "playbooks"
# The key of a registered result that names the call that it comes from.
CALL_KEY = "_kmod_call"


def is_ours(play_or_task: Any) -> bool:
    """Whether it is written in one of this collection's playbooks or roles."""
    folder = Path(place_of(play_or_task)).parent.resolve()
    return folder.is_relative_to(OUR_PLAYBOOKS) or folder.is_relative_to(COLLECTION / "roles")


def call_of(task: Any) -> str:
    """An ID that all the tasks of one call share, on every host.

    It is made of the play's own task or role that the call begins with, and of the user's lines and loop items from
    there on. The IDs of included tasks will not do: Ansible loads them anew for each batch under `serial`, and for each
    host under the free strategy. Nor will the play's, which ansible-runner changes with each batch.
    """
    tasks, start = callers_of(task)
    places = [
        [place_of(one), repr(one.vars.get(one.vars.get("ansible_loop_var")))] for one in tasks if not is_ours(one)
    ]
    return fingerprint([id_of(start), places])[:16]
