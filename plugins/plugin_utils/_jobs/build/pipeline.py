"""Making one image: build or fetch, sign, check, and only then push it under its tag."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....module_utils._errors import KmodError
from ....module_utils._payloads.tree import NotInImageError
from ....module_utils._plan.fitness import check_fitness
from ....module_utils._store.state import Build
from ... import _spec
from ..._cluster import Client
from ..._cluster.builds import records
from ..._cluster.module.ownership import Owner
from ..._images import Images, layouts, skopeo
from ..._images.building import BuildRequest
from ..._images.errors import UnansweredError
from ..._images.signature_policy import UNCHECKED
from ..._models.references import split_archive
from ..._models.source import Source
from . import builders, private_files
from .inputs import ImageInputs
from .marks import Marks, Tag
from .model import BuildFailedError, BuildSettings, Done, Made


def pinned(recipe: ImageInputs, digest: str) -> Source:
    policy = "Never" if recipe.source.pull_policy == "Never" else "IfNotPresent"
    return replace(recipe.source, image=recipe.remote.at(digest).image, pull_policy=policy)


def check_fit(build: Build, kernel: str, machine: str) -> None:
    """Raises NotInImageError: an image whose modules are for another kernel lacks this one."""
    try:
        check_fitness(build, kernel, machine)
    except KmodError as error:
        raise NotInImageError(str(error)) from None


def check_order(recipe: ImageInputs, order: BuildRequest, settings: BuildSettings) -> None:
    private_files.check_places(recipe, order)
    builders.check(order, settings)


def check_unsigned(sign: _spec.Sign, signed: Source) -> None:
    """For a `sign` with no `build`."""
    if not sign.unsigned_image:
        raise KmodError("`sign` needs a `build`, or unsignedImage (unsigned_image) to start from")
    if sign.unsigned_image == signed.image:
        raise KmodError("the unsigned image must have another tag than the signed one")


@dataclass
class BuildPipeline:
    """All happens inside the opened cache of `images.registries`."""

    recipe: ImageInputs
    images: Images
    settings: BuildSettings
    client: Client | None
    warnings: list[str] = field(default_factory=list)

    def foresee(self, reason: str, push: bool) -> tuple[str, ...]:
        """The steps, once all is known to be at hand but the private key."""
        with self._explained():
            self._prepare()
        return self._steps(reason, push)

    def make(self, due: Callable[[], Tag | None], reason: str, push: bool, claim: Callable[[str], None]) -> Made | None:
        """`due` gives the tag just before the push. Both give None if another run has pushed the image meanwhile."""
        recipe, registries, began = self.recipe, self.images.registries, time.monotonic()
        image, build, signer = str(recipe.source), recipe.resolved.build, recipe.signer
        steps = self._steps(reason, push)
        with self._explained():
            marks = self._prepare()
            if push:
                claim(marks.inputs)
            if signer:
                signer.check()
            if order := recipe.order(build) if build else None:
                private_files.check_contents(recipe, order)
            self.settings.say(f"{recipe.driver.name}: {steps[0]}")
            with contextlib.ExitStack() as last:
                if order:
                    last.enter_context(self._announced("Buildimage"))
                    layout = builders.build(recipe, order, self.settings, self.client)
                    self.check(self._local(layout))
                if signer:
                    last.close()
                    last.enter_context(self._announced("Signimage"))
                    unsigned, layout = layout if build else self._fetch_unsigned(), registries.cache.scratch() / "out"
                    signer.sign(unsigned, layout, recipe.source.dir_name, recipe.kernel)
                    self.check(self._local(layout))
                digest = layouts.annotate(layout, marks.annotations)
                if not push:
                    source = self._keep(layout, digest)
                elif tag := due():
                    source = pinned(recipe, digest := self._push(layout, tag))
                else:
                    return None
        self.settings.say(f"{recipe.driver.name}: {image} is ready after {time.monotonic() - began:.0f} s")
        done = Done.BUILT_AND_SIGNED if build and signer else Done.BUILT if build else Done.SIGNED
        return Made(image, done, digest, source, True, push, steps, tuple(dict.fromkeys(self.warnings)))

    def check(self, source: Source) -> None:
        """As a node's run would, so that an image that no node can use never gets the tag."""
        recipe, resolved = self.recipe, self.recipe.resolved
        modules = resolved.modules_from_source
        try:
            payload = self.images.payload(source, recipe.kernel, recipe.machine, modules, recipe.remote.credentials)
            check_fit(Build(resolved.settings, payload, source="the image"), recipe.kernel, recipe.machine)
        except UnansweredError:
            raise
        except KmodError as error:
            cause = str(error).removeprefix(f"{source}: ").rstrip(".")
            advice = ". A Dockerfile must use ${KERNEL_FULL_VERSION} throughout, never `uname -r`"
            has_dockerfile = resolved.build and (resolved.build.dockerfile or resolved.build.dockerfile_config_map)
            wrong_kernel = has_dockerfile and ("vermagic" in cause or "It holds: " in cause)
            cause += advice if wrong_kernel else ""
            raise type(error)(f"The image is of no use to this kernel: {cause}") from None

    def _prepare(self) -> Marks:
        recipe, build, sign = self.recipe, self.recipe.resolved.build, self.recipe.resolved.sign
        if build:
            check_order(recipe, recipe.order(build), self.settings)
        elif sign:
            check_unsigned(sign, recipe.source)
        return Marks(recipe.kernel, recipe.machine, recipe.inputs, recipe.trigger)

    def _steps(self, reason: str, push: bool) -> tuple[str, ...]:
        resolved = self.recipe.resolved
        *first, last = (
            verb for verb, due in (("build", resolved.build), ("sign", resolved.sign), ("push", push)) if due
        )
        verbs = " and ".join(filter(None, (", ".join(first), last)))
        return (f"{verbs} {self.recipe.source} for {self.recipe.kernel} on {self.recipe.machine}: {reason}",)

    def _fetch_unsigned(self) -> Path:
        recipe, registries = self.recipe, self.images.registries
        sign = recipe.resolved.sign or _spec.Sign()
        image = sign.unsigned_image or ""
        if not (archive := split_archive(image)):
            return registries.fetch(recipe.remote_of(image, sign.unsigned_image_registry_tls), recipe.machine)
        scratch = registries.cache.scratch()
        location = f"{archive[0]}:{recipe.find('sign.unsigned_image', archive[1])}{archive[2]}"
        platform = skopeo.choose(skopeo.manifest(location, scratch), recipe.machine).platform
        policy = registries.policy.options if registries.policy else UNCHECKED
        skopeo.transfer(location, f"oci:{scratch / 'layout'}", scratch, (*policy, *platform), ["--remove-signatures"])
        return scratch / "layout"

    def _push(self, layout: Path, tag: Tag) -> str:
        recipe, registries = self.recipe, self.images.registries
        if tag.shared:
            others = registries.fetch(recipe.remote.at(tag.digest), None, own=True)
            layouts.join(layout, recipe.machine, others, tag.marks.architecture if tag.marks else "")
        return registries.push(layout, recipe.remote)

    def _keep(self, layout: Path, digest: str) -> Source:
        kept = self.images.registries.cache.folder / "unpushed" / digest.removeprefix("sha256:")
        kept.parent.mkdir(exist_ok=True)
        return self._local(kept if kept.exists() else layout.rename(kept))

    def _local(self, layout: Path) -> Source:
        return replace(self.recipe.source, image=f"oci:{layout}", pull_policy="IfNotPresent")

    @contextlib.contextmanager
    def _announced(self, work: str) -> Iterator[None]:
        self._announce(work, "Created")
        try:
            yield
        except (KmodError, OSError):
            self._announce(work, "Failed")
            raise
        self._announce(work, "Succeeded")

    def _announce(self, work: str, stage: str) -> None:
        recipe = self.recipe
        try:
            if self.client:
                owner = Owner(recipe.driver.namespace, recipe.driver.name)
                records.announce(self.client, owner, work, stage, recipe.kernel, str(recipe.source))
        except KmodError as error:
            self.warnings.append(f"the events of {recipe.source} are not recorded: {error}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KmodError as error:
            verb = "build" if self.recipe.resolved.build else "sign"
            raise BuildFailedError(f"cannot {verb} {self.recipe.source} for {self.recipe.kernel}: {error}") from None
