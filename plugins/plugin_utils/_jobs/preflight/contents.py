"""Whether the files of an image would do for a kernel. Each check raises KmodError."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ....module_utils._checks.installed_kernels import InstalledKernel
from ....module_utils._errors import KmodError
from ....module_utils._kernel import kofile
from ....module_utils._plan.fitness import check_fitness
from ....module_utils._store.model import Blob
from ....module_utils._store.state import Build

_SYMBOLS_SHOWN = 5


@dataclass(frozen=True)
class Contents:
    build: Build
    kernel: str
    machine: str
    installed: InstalledKernel | None  # None if no host has the kernel
    read: Callable[[Blob], bytes]

    def check_architecture(self) -> None:
        any_release = replace(self.build.settings, force_vermagic=True)
        check_fitness(replace(self.build, settings=any_release), self.kernel, self.machine)

    def check_vermagic(self) -> None:
        check_fitness(self.build, self.kernel, self.machine)
        if self.build.settings.force_vermagic:
            return
        magics = {name: file.vermagic for name, file in self.build.payload.modules.items()}
        known = self.installed.vermagic if self.installed else ""
        whose, right = ("the kernel", known) if known else (self.build.main, magics.get(self.build.main, ""))
        for name, magic in magics.items():
            if magic.split()[1:] != right.split()[1:]:
                raise KmodError(f"{name} has the vermagic '{magic}', and {whose} '{right}'")

    def check_symbols(self) -> None:
        """Finds modules of one image that come from different builds."""
        files = self.build.payload.modules
        if len(files) < 2 or self.build.settings.force_modversion:
            return
        facts = {name: kofile.parse(self.read(file.blob)) for name, file in files.items()}
        for name, file in files.items():
            for other in (other for other in file.depends if other in facts):
                offered, required = facts[other].exports, facts[name].versions
                if differing := sorted(s for s, crc in required.items() if offered.get(s) not in (None, 0, crc)):
                    symbols = ", ".join(differing[:_SYMBOLS_SHOWN])
                    raise KmodError(f"{name} was built against another {other}: they disagree about {symbols}")

    def check_signatures(self, fault_of: Callable[[str, bytes], str | None]) -> None:
        found = {name: fault_of(name, self.read(file.blob)) for name, file in self.build.payload.modules.items()}
        if any(found.values()):
            raise KmodError("; ".join(f"{name} {fault}" for name, fault in found.items() if fault))


def foreign_needs(build: Build, beside: Collection[str], installed: InstalledKernel | None) -> list[str]:
    """What the kernel would have to bring, if that cannot be known. `beside` is what other drivers bring."""
    needs = sorted(build.needs() - set(build.payload.modules) - set(beside))
    if installed is None:
        return needs
    for name in sorted({*build.payload.modules, *build.settings.replaces}.intersection(installed.built_in)):
        raise KmodError(f"{name} is built into the kernel, so it cannot be replaced")
    if lacking := [name for name in needs if name not in installed.modules and name not in installed.built_in]:
        raise KmodError(f"it needs {', '.join(lacking)}, which neither an image nor the installed kernel has")
    return []
