"""Gets wishes carried out on a node: sends what it lacks, and sees the run through a lost link or a reboot."""

from __future__ import annotations

import contextlib
import secrets
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....module_utils._agent import Call
from ....module_utils._codec import decode
from ....module_utils._commands.converge import ChangeResult, Report, Request, unchanged
from ....module_utils._commands.detached import DetachedStatus
from ....module_utils._errors import KmodError
from ....module_utils._observe.observed import Observed
from ....module_utils._plan.goals import DesiredDriver, builds_in
from ....module_utils._plan.plan import has_work, is_settled, lasting_warnings, maintenance_due
from ....module_utils._store.state import name_of
from ....module_utils._store.store import PULLED
from ..._images import Images
from ..._models.progress import reporting_progress
from ..sources import TargetNode
from .impact import impact_of, involved
from .link import CutShortError, Link, UnreachableError
from .options import Options
from .release import DeviceRelease

_FOLLOW_LIMIT = 45
_SLACK = 120


@dataclass(frozen=True)
class Inspection:
    observed: Observed
    facts: dict[str, Any]
    parameter_warnings: dict[str, list[str]]
    modules: Sequence[str]  # all that are loaded, ours or not


def inspect(link: Link) -> Inspection:
    answer = link.call(Call("inspect"))
    return Inspection(
        decode(Observed, answer["observed"]), answer["facts"], answer["unknown_parameters"], answer["modules"]
    )


@dataclass
class Delivery:
    link: Link
    images: Images
    options: Options
    device_release: DeviceRelease | None = None
    target_node: TargetNode | None = None

    def deliver(self, desired_drivers: Sequence[DesiredDriver], inspection: Inspection) -> Report:
        """Makes no call if there is nothing to do."""
        if self.target_node is None:
            return self._deliver(desired_drivers, inspection)
        report = self._deliver(self.target_node.plannable(desired_drivers), inspection)
        report.results += self.target_node.deferred_results(desired_drivers)
        return report

    def _deliver(self, desired_drivers: Sequence[DesiredDriver], inspection: Inspection) -> Report:
        observed, options, device_release = inspection.observed, self.options, self.device_release
        awaited = options.reboot and any(desired.key in observed.state.pending for desired in desired_drivers)
        settled = is_settled(desired_drivers, observed, options.policy)
        if (
            (awaited or not settled)
            and device_release
            and device_release.concerns(involved(desired_drivers, observed, options.policy))
        ):
            report = self._free_and_converge(desired_drivers, observed, device_release)
        elif settled:
            warnings = [
                line for desired in desired_drivers for line in inspection.parameter_warnings.get(desired.key, ())
            ]
            report = Report(warnings=warnings + lasting_warnings(desired_drivers, observed), observed=observed)
        else:
            report = self._converge(desired_drivers, observed)
        if self.options.reboot and not report.errors() and self._awaits_reboot(desired_drivers, report):
            if not self._may_reboot(observed):
                report.warnings.append("this run's own controller is on the node, so it is not rebooted. Reboot it.")
                return report
            report.maintenance.append("reboot")
            if not self.options.dry:
                with reporting_progress(options.tell, "it has been rebooting"):
                    self.link.reboot(self.options.reboot_timeout)
                return self._after_reboot(desired_drivers, report)
        return report

    def _may_reboot(self, observed: Observed) -> bool:
        return self.options.reboot and observed.session.boot_id != self.options.controller_boot_id

    def _free_and_converge(
        self, desired_drivers: Sequence[DesiredDriver], observed: Observed, device_release: DeviceRelease
    ) -> Report:
        policy, archive = self.options.policy, self._send(desired_drivers, observed)
        staged = self._call(
            Request(tuple(desired_drivers), policy, archive, stage_only=True, users_leave=device_release.users_leave)
        )
        if staged.errors() or staged.observed is None:
            return staged
        observed = staged.observed
        try:
            device_release.free(
                impact_of(desired_drivers, observed, policy, self._may_reboot(observed), device_release.plugged()),
                observed,
            )
        except KmodError as error:
            if not self.options.dry:
                with contextlib.suppress(KmodError):
                    self._call(Request())  # collects what was staged
            return replace(staged, results=[], error=unchanged(str(error)))
        if self.options.dry:
            return staged
        report = self._converge(desired_drivers, observed)
        # To the second call, what the first has staged looks like leftovers.
        told = (*staged.maintenance, *maintenance_due(observed))
        return replace(
            report, maintenance=staged.maintenance + [line for line in report.maintenance if line not in told]
        )

    def _awaits_reboot(self, desired_drivers: Sequence[DesiredDriver], report: Report) -> bool:
        pending = report.observed.state.pending if report.observed else {}
        return any(result.deferred for result in report.results) or any(
            desired.key in pending for desired in desired_drivers
        )

    def _after_reboot(self, desired_drivers: Sequence[DesiredDriver], before: Report) -> Report:
        """Never leads to a second reboot: what this one did not cure is refused, with the boot's own reason."""
        observed = inspect(self.link).observed
        again = replace(self, options=replace(self.options, retry_failed=False))
        settled = is_settled(desired_drivers, observed, again.options.policy)
        after = Report(observed=observed) if settled else again._converge(desired_drivers, observed)
        for result in before.results:
            running = tuple(key for key in result.keys if key in observed.session.running and not after.errors())
            after.results.insert(0, replace(result, deferred=False, loaded=running) if result.deferred else result)
        return replace(
            after, maintenance=before.maintenance + after.maintenance, warnings=before.warnings + after.warnings
        )

    def _converge(self, desired_drivers: Sequence[DesiredDriver], observed: Observed) -> Report:
        request = Request(
            tuple(desired_drivers), self.options.policy, self._send(desired_drivers, observed), secrets.token_hex(8)
        )
        try:
            report = self._call(request)
        except (UnreachableError, CutShortError) as error:
            if self.options.dry:
                raise
            if any(desired.activate == "detached" for desired in desired_drivers):
                return self._follow(request, observed, Report())
            return self._recover(request, observed, error)
        return self._follow(request, observed, report) if report.must_detach else report

    def _call(self, request: Request) -> Report:
        answer = self.link.call(Call("converge", request, self.options.timeout), self.options.dry)
        return decode(Report, answer["report"])

    def _send(self, desired_drivers: Sequence[DesiredDriver], observed: Observed) -> str:
        intact = set(observed.intact)
        blobs = [
            blob
            for __, __, build in builds_in(desired_drivers)
            for blob in build.payload.blobs()
            if blob.digest not in intact
        ]
        if self.options.dry or not blobs:
            return ""
        blobs = [blob for blob in blobs if not (self.target_node and blob in self.target_node.pulled)]
        if not blobs:
            return PULLED
        with tempfile.TemporaryDirectory(prefix="baremetal-kmod-") as folder:
            archive = Path(folder, "payload.tar.gz")
            with reporting_progress(
                self.options.tell, f"{sum(blob.size for blob in blobs) >> 20} MiB have been on their way"
            ):
                self.images.pack(blobs, archive)
                return self.link.send(archive)

    def _recover(self, request: Request, before: Observed, cause: KmodError) -> Report:
        """The node may be between two drivers, so this does not wait for the next run."""
        self.link.reconnect()
        report = self._call(Request())
        for desired in request.desired_drivers:
            if report.error or report.observed is None or has_work([desired], report.observed, request.policy):
                error = f"the run on the node was cut short, and what it had not completed is undone: {cause}"
                report.results.append(ChangeResult((desired.key,), error=error))
            elif has_work([desired], before, request.policy):
                report.results.append(
                    ChangeResult((desired.key,), (f"change {name_of(desired.key)}; the answer was lost",))
                )
        return report

    def _follow(self, request: Request, before: Observed, staged: Report) -> Report:
        patience = self.options.reconnect_timeout + self.options.timeout + _SLACK
        answer, heard = "", time.monotonic()
        while time.monotonic() - heard < patience:
            try:
                # Only a new connection shows that the node can still be reached.
                self.link.reconnect()
                call = Call("follow", Request(ticket=request.ticket), answer=answer)
                progress = decode(DetachedStatus, self.link.call(call, limit=_FOLLOW_LIMIT)["progress"])
            except (UnreachableError, CutShortError):
                time.sleep(1)
                continue
            answer, heard = progress.question or answer, time.monotonic()
            if progress.report:
                return replace(progress.report, maintenance=staged.maintenance + progress.report.maintenance)
            if progress.lost:
                return self._recover(request, before, KmodError("the detached swap ended without a report"))
        raise UnreachableError(
            f"the node has not answered for {patience} s since its detached swap began. Unconfirmed, the swap undoes "
            "itself; if the node stays away, the old driver did not bring its link back."
        )
