"""This boot's modprobe rules: what we replace is not loaded by udev, and our names lead to our builds."""

from __future__ import annotations

import shlex
from typing import Mapping

from .._observe.observed import Observed
from .._store import layout
from .._store.files import FileContent
from .._store.state import Build, ModuleSpec, name_of
from .._transaction.steps import Step
from .owned_files import put

_HEADER = "# Written by baremetal.kmod for this boot.\n"
# modprobe puts the node's `options` lines and then its own arguments into the `install` command. They land in a
# comment, where no shell interprets them, and are read back from that shell's command line. Only the arguments count.
_ARGUMENTS = r"""set -f
given=
arguments=$(tr '\0' '\n' < /proc/$PPID/cmdline | sed -n 's/^[^#]*; exit #//p')
if [ -n "$arguments" ]; then
    options=$({modprobe} --showconfig --set-version=none 2> /dev/null | sed -n "s/^options $1 //p" | tr '\n' ' ')
    arguments="$arguments "
    arguments=${{arguments#"$options"}}
fi
"""


def plan_rules(key: str, build: Build | None, specs: Mapping[str, ModuleSpec], observed: Observed) -> list[Step]:
    redirected = [
        name for name, spec in specs.items() if build and name in build.claims() and (spec.digest or spec.parameters)
    ]
    blocked = [name for name in build.settings.replaces if name not in specs] if build else []
    # The user's text goes into a script, quoted. modprobe.d would eat its backslashes and expand its variables.
    lines = [f"blacklist {name}\n" for name in blocked]
    for name in redirected:
        # Any softdep, even the in-tree namesake's own, would make modprobe pass over `install`. An empty one hides it.
        lines += [
            f"softdep {name} pre:\n",
            f"install {name} /bin/sh {layout.script_path(key)} {name}; exit #$CMDLINE_OPTS\n",
        ]
    rules = FileContent.of_text(_HEADER + "".join(lines)) if lines else None
    script = FileContent.of_text(_script(specs, observed), 0o600) if redirected else None
    label = f"{'write' if rules else 'remove'} the modprobe rules of {name_of(key)}"
    steps = put(layout.script_path(key), script, observed) + put(layout.rules_path(key), rules, observed, label)
    return steps + put(layout.former_rules_path(key), None, observed)


def _script(specs: Mapping[str, ModuleSpec], observed: Observed) -> str:
    """Loads the modules in order, as far as the one that is asked for."""
    modprobe = observed.programs.get("modprobe", "modprobe")
    lines = [_HEADER, _ARGUMENTS.format(modprobe=shlex.quote(modprobe))]
    for name, spec in specs.items():
        if spec.digest:
            command = [observed.programs.get("insmod", "insmod"), layout.object_path(spec.digest), *spec.parameters]
        else:
            soft = observed.soft_before.get(name, ())
            lines += [f"{shlex.join([modprobe, '--quiet', '--use-blacklist', earlier])}\n" for earlier in soft]
            command = [modprobe, "--ignore-install", "--", name, *spec.parameters]
        lines.append(f'[ "$1" != {name} ] || given=$arguments\n')
        lines.append(
            f"[ -d /sys/module/{name} ] || {shlex.join(command)} $given{'' if spec.optional else ' || exit'}\n"
        )
        lines.append(f'[ "$1" != {name} ] || exit 0\n')
    return "".join(lines)
