"""A connection to the builder host, made from its own inventory variables while a task runs for another host."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._errors import KmodError
from .._models.plain import plain
from .._spec.schema.problems import suggestion
from .action import Action
from .internals import with_become

_CONNECTION_OUTPUT = re.compile(r"BECOME-SUCCESS-\w+|(Shared c|C)onnection to \S+ closed\.")


@contextlib.contextmanager
def shell_on(action: Action, host: str) -> Iterator[HostShell]:
    known = action.variables["hostvars"]
    if host not in known:
        hint = suggestion(host, ["controller", "cluster", *action.variables["groups"]["all"]])
        raise KmodError(f"kernel_modules_builder: {host} is not controller, cluster or a host of the inventory{hint}")
    try:
        # The play's own `become` is meant for the nodes.
        become = boolean(plain(known[host].get("ansible_become")) or False, strict=False)
        with contextlib.closing(action.connection_to(host, become)) as connection:
            yield HostShell(connection)
    except AnsibleError as error:
        raise KmodError(f"the builder {host}: {error.message.strip()}") from None


class HostShell:
    """Only a shell and tar are needed at the other end."""

    def __init__(self, connection: Any) -> None:
        self._builder = connection

    def run(self, command: str, privileged: bool = False) -> tuple[int, str]:
        connection, become = self._builder, privileged and bool(self._builder.become)
        if become:
            command = with_become(connection, command)
        status, output, errors = connection.exec_command(f"/bin/sh -c {shlex.quote(command)}", sudoable=become)
        if status == 255:
            raise AnsibleError(errors.decode(errors="replace"))
        lines = (output + errors).decode(errors="replace").splitlines()
        return status, "\n".join(line for line in lines if not _CONNECTION_OUTPUT.fullmatch(line))

    def put(self, file: Path, remote: str) -> None:
        self._builder.put_file(str(file), remote)

    def get(self, remote: str, file: Path) -> None:
        self._builder.fetch_file(remote, str(file))
