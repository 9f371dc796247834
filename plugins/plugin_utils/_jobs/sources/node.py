"""The node that `apply` wants payloads for: what it has stored, and what the sources did on its behalf."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ....module_utils._commands.converge import ChangeResult
from ....module_utils._observe.observed import Observed
from ....module_utils._plan.goals import DesiredDriver, is_stored
from ....module_utils._store.model import Blob
from ....module_utils._store.state import Build
from ..apply.link import Link
from ..apply.options import Options
from ..build import BuildTarget, Prepared


class RequestKey(NamedTuple):
    """The parts of `Build.request`. A tag's content may change, and the later parts show if a node's copy is old."""

    source: str  # a fingerprint of its name, what is wanted of it, and the signature policy
    trigger: str = ""
    inputs: str = ""

    def __str__(self) -> str:
        return ".".join(self).rstrip(".")

    @classmethod
    def of(cls, build: Build) -> RequestKey:
        return cls(*build.request.split(".")[:3])

    def is_met_by(self, build: Build) -> bool:
        """A part that is empty here is not known, so anything meets it."""
        return all(mine in ("", theirs) for mine, theirs in zip(self, RequestKey.of(build), strict=True))


@dataclass
class TargetNode:
    link: Link
    options: Options
    observed: Observed
    steps: list[str] = field(default_factory=list)  # the images that were built for it
    warnings: list[str] = field(default_factory=list)
    pulled: set[Blob] = field(default_factory=set)  # on the node already, and not on the controller
    deferred: dict[tuple[str, str], str] = field(default_factory=dict)  # steps left undone, by driver and kernel

    def stored_build(self, target: BuildTarget, request: RequestKey) -> Build | None:
        """A build that the node has whole. It serves even a controller with no cache and no network."""
        state, key = self.observed.state, target.driver.key
        record = state.next_record(key)
        builds = [record.current.get(target.kernel)] if record else []
        builds += [build for kernel, build in state.builds_of(key) if kernel == target.kernel]
        same = next((build for build in builds if build and request.is_met_by(build)), None)
        return same if same and is_stored(same, self.observed) else None

    def warn(self, target: BuildTarget, text: str) -> None:
        self.warnings.append(f"{target.driver.name}: {text}")

    def defer(self, target: BuildTarget, step: str) -> None:
        """For check mode and queries: the payload is not known, since `step` was left undone."""
        self.deferred[target.driver.key, target.kernel] = step

    def record(self, target: BuildTarget, prepared: Prepared) -> None:
        for warning in prepared.warnings:
            self.warn(target, warning)
        if prepared.source is None:
            self.defer(target, f"{prepared.steps[0]} (not made now, so unchecked)")
        else:
            self.steps += prepared.steps

    def plannable(self, desired_drivers: Sequence[DesiredDriver]) -> list[DesiredDriver]:
        """Without the builds that are deferred."""
        return [
            replace(
                desired,
                builds={at: one for at, one in desired.builds.items() if (desired.key, at) not in self.deferred},
            )
            for desired in desired_drivers
            if (desired.key, self.observed.kernel) not in self.deferred
        ]

    def deferred_results(self, desired_drivers: Sequence[DesiredDriver]) -> list[ChangeResult]:
        return [
            ChangeResult((key,), (step,), (key,) if kernel == self.observed.kernel else ())
            for (key, kernel), step in self.deferred.items()
            if any(desired.key == key for desired in desired_drivers)
        ]
