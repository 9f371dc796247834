"""What the cluster's side of a run came to, and what that means for each host's outcome."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..._cluster.api.client import Object
from ..._models.outcome import DriverOutcome, Outcome


@dataclass
class HostProblems:
    errors: dict[str, str] = field(default_factory=dict)  # by NAMESPACE/NAME; the empty key is for no one driver
    warnings: list[str] = field(default_factory=list)


@dataclass
class Results:
    changed: bool = False
    modules: list[Object] = field(default_factory=list)
    diffs: list[dict[str, str]] = field(default_factory=list)
    hosts: dict[str, HostProblems] = field(default_factory=dict)

    def fail(self, hosts: Iterable[str], key: str, message: str) -> None:
        for host in hosts:
            self.hosts.setdefault(host, HostProblems()).errors.setdefault(key, message)

    def warn(self, host: str, message: str) -> None:
        warnings = self.hosts.setdefault(host, HostProblems()).warnings
        if message not in warnings:
            warnings.append(message)

    def note(self, header: str, before: Iterable[str], after: Iterable[str]) -> None:
        old, new = ("".join(f"{line}\n" for line in lines) for lines in (before, after))
        self.changed = True
        self.diffs.append({"before_header": header, "after_header": header, "before": old, "after": new})

    def add(self, other: Results) -> None:
        """`other` is about other hosts."""
        self.changed |= other.changed
        self.modules += other.modules
        self.diffs += other.diffs
        self.hosts |= other.hosts


def with_problems(outcome: Outcome, problems: HostProblems) -> Outcome:
    """Adds the messages, and marks the drivers that they concern."""

    def marked(driver: DriverOutcome) -> DriverOutcome:
        error = problems.errors.get(driver.key)
        if error is None:
            return driver
        state = "plugin-failed" if driver.state in ("loaded", "no-loader") else driver.state
        return replace(driver, state=state, failed=True, message="\n".join(filter(None, (driver.message, error))))

    return replace(
        outcome,
        message="\n".join(filter(None, dict.fromkeys((outcome.message, *problems.errors.values())))),
        warnings=(*outcome.warnings, *problems.warnings),
        drivers=tuple(map(marked, outcome.drivers)),
    )
