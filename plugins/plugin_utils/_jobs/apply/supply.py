"""The ways to a payload on which the controller asks no registry: a bundle, and the node's own runtime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._agent import Call
from ....module_utils._codec import decode
from ....module_utils._commands.converge import ChangeResult
from ....module_utils._errors import KmodError
from ....module_utils._observe.observed import Observed
from ....module_utils._plan.fitness import check_fitness
from ....module_utils._plan.goals import DesiredDriver, is_stored
from ....module_utils._runtimes.logins import login_for
from ....module_utils._runtimes.request import Pull
from ....module_utils._store.model import Blob, Payload
from ....module_utils._store.state import Build
from ... import _spec
from ..._images import Images
from ..._models.progress import reporting_progress
from ..._models.source import Source
from .link import Link, UnreachableError
from .options import Options


@dataclass
class Supply:
    images: Images
    link: Link
    options: Options
    observed: Observed
    pulled: set[Blob] = field(default_factory=set)  # on the node already, and not on the controller
    unpulled: dict[tuple[str, str], str] = field(default_factory=dict)  # the step to come, by driver and kernel
    warnings: list[str] = field(default_factory=list)

    def require(self, driver: _spec.Driver, kernel: str) -> None:
        """A kernel that a bundle was not made for is an error, even where an unmapped one may be skipped."""
        bundle, machine = self.images.bundle, self.observed.machine
        member = bundle.member(driver.key) if bundle else None
        if bundle is None or member is None or "mappings" not in member.entry or kernel in member.unmapped:
            return
        if member.kit(kernel, machine) is None:
            raise KmodError(
                f"{driver.name}: the bundle {bundle.path.name} has nothing for kernel {kernel} ({machine}); it holds "
                f"{', '.join(map(str, member.payloads)) or 'no kernel'}. Make it again with this kernel among "
                "`kernel_modules_kernels`."
            )

    def payload(
        self,
        driver: _spec.Driver,
        kernel: str,
        source: Source,
        modules: Sequence[str],
        blank: Build,
        stored: Payload | None,
        credentials: Callable[[], bytes | None],
    ) -> Payload | None:
        """None if the controller has to fetch it. `blank` lacks only its payload; `stored` is the node's own."""
        bundle = self.images.bundle
        member = bundle.member(driver.key) if bundle else None
        if bundle and member and (kit := member.kit(kernel, self.observed.machine)):
            return bundle.payload(kit)
        if stored or (driver.pull or self.options.pull) != "node" or source.is_local:
            return stored
        policy = "Always" if self.options.refresh and source.pull_policy != "Never" else source.pull_policy
        order = Pull(str(source), policy, source.dir_name, kernel, tuple(modules), source.firmware)
        only_looks = self.options.dry and not self.options.pull_ahead
        if only_looks and (current := self._current(driver.key, kernel, blank.request)):
            self.warnings.append(f"{driver.name}: nothing is pulled now, so whether {source} has moved is not known")
            return current
        failure = (self.options.host, self.observed.session.boot_id, kernel, blank.request)
        if kernel != self.observed.kernel:
            self.images.raise_remembered(*failure)
        if only_looks:
            step = f"pull {source} on the node, and check and use it for {kernel} (not pulled now, so unchecked)"
            self.unpulled[driver.key, kernel] = step
            return Payload()
        try:
            return self._pull(order, blank, credentials())
        except UnreachableError:
            raise
        except KmodError as error:
            self.images.remember(error, *failure)
            raise

    def known(self, desired_drivers: Sequence[DesiredDriver]) -> list[DesiredDriver]:
        """Without what has not been pulled, which cannot be planned."""
        return [
            replace(
                desired,
                builds={at: one for at, one in desired.builds.items() if (desired.key, at) not in self.unpulled},
            )
            for desired in desired_drivers
            if (desired.key, self.observed.kernel) not in self.unpulled
        ]

    def foreseen(self, desired_drivers: Sequence[DesiredDriver]) -> list[ChangeResult]:
        results = []
        for (key, kernel), step in self.unpulled.items():
            if any(desired.key == key for desired in desired_drivers):
                results.append(ChangeResult((key,), (step,), (key,) if kernel == self.observed.kernel else ()))
        return results

    def _current(self, key: str, kernel: str, request: str) -> Payload | None:
        record = self.observed.state.next_record(key)
        build = record.current.get(kernel) if record else None
        return build.payload if build and build.request == request and is_stored(build, self.observed) else None

    def _pull(self, order: Pull, blank: Build, secret: bytes | None) -> Payload:
        login = login_for(secret, order.image, "the imageRepoSecret") if secret else None
        call = Call("pull", pull=replace(order, login=login, keep=not self.options.dry))
        try:
            with reporting_progress(self.options.tell, f"{order.image} has been downloading on the node"):
                payload = decode(Payload, self.link.call(call)["payload"])
        except KmodError as error:
            raise type(error)(f"{order.image}: {error}") from None
        check_fitness(replace(blank, payload=payload), order.kernel, self.observed.machine)
        self.pulled.update(payload.blobs())
        return payload
