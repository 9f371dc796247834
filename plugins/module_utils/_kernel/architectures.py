"""The CPU architectures, under the names that the kernel, ELF, Go and users give them."""

from __future__ import annotations

from typing import NamedTuple


class Architecture(NamedTuple):
    elf: tuple[int, int, str]  # machine, word size, byte order
    go: str  # as in an image's platform and a Node's label
    machines: tuple[str, ...]  # what `uname -m` usually prints
    aliases: tuple[str, ...] = ()  # what users and distributions also call the first of `machines`


ARCHITECTURES = {
    "x86_64": Architecture((62, 64, "<"), "amd64", ("x86_64",), ("amd64",)),
    "aarch64": Architecture((183, 64, "<"), "arm64", ("aarch64",), ("arm64",)),
    "ppc64le": Architecture((21, 64, "<"), "ppc64le", ("ppc64le",), ("ppc64el",)),
    "ppc64": Architecture((21, 64, ">"), "ppc64", ("ppc64",)),
    "ppc": Architecture((20, 32, ">"), "ppc", ()),
    "s390x": Architecture((22, 64, ">"), "s390x", ("s390x",)),
    "riscv64": Architecture((243, 64, "<"), "riscv64", ("riscv64",)),
    "loongarch64": Architecture((258, 64, "<"), "loong64", ("loongarch64",), ("loong64",)),
    "i386": Architecture((3, 32, "<"), "386", ("i686",), ("386",)),
    "arm": Architecture((40, 32, "<"), "arm", ("armv6l", "armv7l")),
}
MACHINES = {machine: name for name, known in ARCHITECTURES.items() for machine in known.machines}
ALIASES = {alias: known.machines[0] for known in ARCHITECTURES.values() for alias in known.aliases}
# A 64-bit ARM kernel gives this name to 32-bit programs.
ARM_ON_64_BITS = "armv8l"


def architecture_of(machine: str) -> str:
    """The key of ARCHITECTURES for a `uname -m` or an alias. A machine that is not known keeps its name."""
    if machine.startswith("armv"):
        return "aarch64" if machine == ARM_ON_64_BITS else "arm"
    return "i386" if machine in ("i486", "i586") else MACHINES.get(ALIASES.get(machine, machine), machine)


def go_name(machine: str) -> str:
    """Go's name for the architecture of that machine's kernel."""
    known = ARCHITECTURES.get(architecture_of(machine))
    return known.go if known else machine
