"""A connection to the builder host, made from its own inventory variables while a task runs for another host."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.playbook.play_context import PlayContext
from ansible.plugins.loader import become_loader, connection_loader

from ...module_utils._errors import KmodError
from .._models.plain import plain
from .._spec.schema.problems import suggestion
from .action import Action

_CHATTER = re.compile(r"BECOME-SUCCESS-\w+|(Shared c|C)onnection to \S+ closed\.")
_PASSWORDS = {
    "conn_pass": ("password", ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password")),
    "become_pass": ("become_pass", ("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass")),
}


@contextlib.contextmanager
def shell_on(action: Action, host: str) -> Iterator[HostShell]:
    known = action.variables["hostvars"]
    if host not in known:
        hint = suggestion(host, ["controller", "cluster", *action.variables["groups"]["all"]])
        raise KmodError(f"kernel_modules_builder: {host} is not controller, cluster or a host of the inventory{hint}")
    try:
        with contextlib.closing(_connection(action, host, known[host])) as connection:
            yield HostShell(connection)
    except AnsibleError as error:
        raise KmodError(f"the builder {host}: {error.message.strip()}") from None


class HostShell:
    """Only a shell and tar are needed at the other end."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._become = connection, connection.become

    def run(self, command: str, privileged: bool = False) -> tuple[int, str]:
        connection, become = self._connection, self._become if privileged else None
        if become:
            command = become.build_become_command(command, connection._shell)
        status, output, errors = connection.exec_command(f"/bin/sh -c {shlex.quote(command)}", sudoable=bool(become))
        if status == 255:
            raise AnsibleError(errors.decode(errors="replace"))
        lines = (output + errors).decode(errors="replace").splitlines()
        return status, "\n".join(line for line in lines if not _CHATTER.fullmatch(line))

    def put(self, file: Path, remote: str) -> None:
        self._connection.put_file(str(file), remote)

    def get(self, remote: str, file: Path) -> None:
        self._connection.fetch_file(remote, str(file))


def _connection(action: Action, host: str, variables: Any) -> Any:
    # Those of the command line. One that the task's own host has in its variables is not for the builder.
    node = action.variables["hostvars"][action.variables["inventory_hostname"]]
    passwords = {
        name: getattr(action._play_context, attribute)
        for name, (attribute, own) in _PASSWORDS.items()
        if not any(variable in node for variable in own)
    }
    play = action._task.get_play()
    play_context = PlayContext(play, passwords)
    play_context.remote_addr = host
    keywords = {"password": play_context.password, "become_pass": play_context.become_pass}

    def value(name: str) -> Any:
        return plain(variables[name]) if name in variables else None

    def configured(kind: str, loader: Any, name: str, *arguments: Any) -> Any:
        plugin = loader.get(name, *arguments)
        if plugin is None:
            raise AnsibleError(f"there is no {kind} plugin {name}")
        wanted = constants.config.get_plugin_vars(kind, plugin._load_name)
        options = {each: value(each) for each in wanted if each in variables}
        plugin.set_options(task_keys={key: word for key, word in keywords.items() if word}, var_options=options)
        return plugin

    kind = value("ansible_connection") or context.CLIARGS.get("connection") or constants.DEFAULT_TRANSPORT
    connection = configured("connection", connection_loader, kind, play_context)
    connection._shell.set_options()
    # The play's own `become` is meant for the nodes.
    if boolean(value("ansible_become") or False, strict=False):
        method = value("ansible_become_method") or constants.DEFAULT_BECOME_METHOD
        connection.set_become_plugin(configured("become", become_loader, method))
    return connection
