"""One driver against one kernel: the checks in their order, up to the first that fails."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from ....module_utils._checks.installed_kernels import InstalledKernel
from ....module_utils._errors import KmodError
from ....module_utils._store.model import Blob, Payload
from ....module_utils._store.state import Build
from ... import _spec
from ..._images.errors import UnansweredError
from ..._models.preflight import Cell
from ..._models.source import Source
from ..build import BuildFailedError, BuildTarget, ImageBuilder, ImageState, Prepared
from ..build.signing import Signer, examine, matches
from ..sources import PayloadSource, source_for
from .contents import Contents, foreign_needs

_MODULE_SUFFIXES = (".ko", ".ko.xz", ".ko.zst", ".ko.gz")
_CHECK_OF_ERROR = {BuildFailedError: "build", UnansweredError: "registry"}


@dataclass(frozen=True)
class Demands:
    push: bool = False  # what had to be built
    signed: bool = False  # every module, and not only those of a driver with `sign`
    skip_unmapped: bool = False


class Examination:
    def __init__(
        self, image_builder: ImageBuilder, target: BuildTarget, demands: Demands, installed: InstalledKernel | None
    ) -> None:
        self._image_builder, self._target, self._demands, self._installed = image_builder, target, demands, installed
        self._contents: Contents | None = None
        self.cell = Cell(target.driver.name, target.driver.namespace, target.kernel, target.machine)
        self.prepared: Prepared | None = None

    @property
    def brings(self) -> Collection[str]:
        return self._contents.build.payload.modules if self._contents else ()

    def begin(self) -> None:
        """All that does not depend on the other drivers."""
        driver, kernel = self._target.driver, self._target.kernel
        with contextlib.suppress(KmodError):
            with self._check("mapping"):
                if driver.loader is None:
                    raise _spec.NoMappingError("it loads no module")
                source = source_for(self._target, self._image_builder)
            resolved = source.resolved
            self.cell = replace(self.cell, source=str(resolved.source or "in-tree"))
            location = self._prepare(source) if resolved.source else None
            if self.cell.state != "passed":
                return
            payload = self._unpack(source, location) if location else Payload()
            build = Build(resolved.settings, payload, source=self.cell.source)
            self._contents = contents = Contents(build, kernel, self._target.machine, self._installed, self._read)
            if payload.modules:
                with self._check("architecture"):
                    contents.check_architecture()
                with self._check("vermagic"):
                    contents.check_vermagic()
                self._check_signatures(contents, resolved.sign)

    def finish(self, beside: Collection[str]) -> None:
        """`beside` are the modules that all drivers bring for this kernel."""
        if self._contents and self.cell.state == "passed":
            with contextlib.suppress(KmodError), self._check("dependencies"):
                self._contents.check_symbols()
                self.cell = replace(
                    self.cell, assumed=tuple(foreign_needs(self._contents.build, beside, self._installed))
                )

    def _prepare(self, source: PayloadSource) -> Source | None:
        with self._check("image"):
            prepared = self.prepared = source.prepare(push=self._demands.push)
            if prepared.source:
                self._payload(source, replace(prepared.source, firmware=None), ())
        if prepared.pending:
            reason = f"outside check mode, this would {prepared.steps[0]}"
            self.cell = replace(self.cell, state="unbuilt", check="build", reason=reason, passed=("mapping",))
        elif prepared.done is not ImageState.PRESENT:
            self.cell = replace(self.cell, built=True, pushed=prepared.pushed)
        self.cell = replace(self.cell, digest=prepared.digest)
        return prepared.source

    def _unpack(self, source: PayloadSource, location: Source) -> Payload:
        payload = Payload()
        if modules := source.resolved.modules_from_source:
            with self._check("modules"):
                payload = self._payload(source, replace(location, firmware=None), modules)
        if location.firmware:
            with self._check("firmware"):
                payload = replace(payload, firmware=self._payload(source, location, ()).firmware)
        return payload

    def _payload(self, source: PayloadSource, location: Source, modules: tuple[str, ...]) -> Payload:
        try:
            return source.payload(location, modules)
        except KmodError as error:
            raise type(error)(str(error).replace(str(location), self.cell.source, 1)) from None

    def _read(self, blob: Blob) -> bytes:
        try:
            return self._image_builder.images.files([blob])[blob].read_bytes()
        except OSError as error:
            raise KmodError(f"{error.filename}: {error.strerror}") from None

    def _check_signatures(self, contents: Contents, sign: _spec.Sign | None) -> None:
        driver = self._target.driver
        settings, lookup = self._image_builder.settings, self._image_builder.lookup(driver)
        if not (sign or self._demands.signed or (self._installed and self._installed.signed_only)):
            return
        # A certificate's Secret may hold its key too, which a managed site never reads.
        own = sign if sign and not settings.managed else None
        named = own or (self._demands.signed and settings.keys.cert)
        signer = Signer(own or _spec.Sign(), driver.namespace, lookup, settings.keys) if named else None

        def fault_of(name: str, content: bytes) -> str | None:
            ours = own is None or _is_named(name, own.files)
            return (signer.examine(content) if signer and ours else examine(content)).fault

        with self._check("signature"):
            contents.check_signatures(fault_of)

    @contextlib.contextmanager
    def _check(self, name: str) -> Iterator[None]:
        driver = self._target.driver
        try:
            yield
        except KmodError as error:
            excused = isinstance(error, _spec.NoMappingError) and (self._demands.skip_unmapped or not driver.loader)
            blamed = (check for kind, check in _CHECK_OF_ERROR.items() if isinstance(error, kind))
            check = "" if excused else next(blamed, name)
            reason = str(error).removeprefix(f"{driver.name}: ")
            self.cell = replace(self.cell, state="skipped" if excused else "failed", check=check, reason=reason)
            raise
        self.cell = replace(self.cell, passed=(*self.cell.passed, name))


def _is_named(module: str, patterns: Collection[str]) -> bool:
    """Whether it is among the files to sign. Another may bear its vendor's signature."""
    files = [name + suffix for name in (module, module.replace("_", "-")) for suffix in _MODULE_SUFFIXES]
    return not patterns or any(matches(file, each) for each in patterns for file in files)
