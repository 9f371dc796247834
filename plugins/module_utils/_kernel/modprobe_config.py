"""What the node's own modprobe.d and kernel command line say about modules.

`modprobe -c` would not name the file that a line comes from, and prints all the kernel's aliases too.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from .names import normalize
from .node import Node

# Of two files with one name, modprobe reads only the first.
FOLDERS = ("/etc/modprobe.d", "/run/modprobe.d", "/usr/local/lib/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d")
_COMMAND_LINE = "the kernel's command line"


class Directive(NamedTuple):
    origin: str
    kind: str  # options, blacklist, install, softdep and so on
    module: str
    words: list[str]


def directives(node: Node) -> Iterator[Directive]:
    paths = {name: f"{folder}/{name}" for folder in reversed(FOLDERS) for name in node.names_in(folder)}
    for name in sorted(name for name in paths if name.endswith(".conf") and not name.startswith(".")):
        for words in map(str.split, node.read(paths[name]).replace("\\\n", "").splitlines()):
            if len(words) > 1 and not words[0].startswith("#"):
                yield Directive(paths[name], words[0], normalize(words[1]), words[2:])
    for word in node.read("/proc/cmdline").split():
        name, __, value = word.partition("=")
        module, __, parameter = name.partition(".")
        if name == "modprobe.blacklist":
            yield from (Directive(_COMMAND_LINE, "blacklist", normalize(one), []) for one in value.split(","))
        elif parameter:
            yield Directive(_COMMAND_LINE, "options", normalize(module), [parameter])
