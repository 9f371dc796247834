"""Whether an image has to be made, and that only one process makes it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from ....module_utils._codec import fingerprint
from ....module_utils._errors import KmodError
from ....module_utils._payloads.tree import NotInImageError
from ... import _cluster, _spec
from ..._cluster.coordination import leases
from ..._images import ImageNotFoundError, Images
from ..._images.cache import Cache, opened
from ..._models.references import split_archive
from ..._models.waiting import InterruptError
from ..data_objects import DataObjects
from .inputs import ImageInputs
from .known_images import KnownImages, stake
from .marks import Tag, look
from .model import BuildSettings, Done, Made
from .pipeline import BuildPipeline, pinned

_RIVALS = 4  # builds under one tag that a run will wait out


class ImageBuilder:
    """Any number of processes may work side by side; an object serves one thread."""

    def __init__(
        self,
        spec: _spec.Spec,
        images: Images,
        connect: Callable[[], _cluster.Client | None],
        settings: BuildSettings,
        hub: Callable[[], _cluster.Client | None] = lambda: None,
    ) -> None:
        self.images, self.settings = images, settings
        self._own, self._hub = (DataObjects(spec, functools.cache(each)) for each in (connect, hub))
        self._cache, self._run = images.registries.cache, Cache(settings.run_folder)
        self._recipes: dict[tuple[str, str, str], ImageInputs] = {}

    def lookup(self, driver: _spec.Driver) -> DataObjects:
        """With the only cluster that may be used for its image. For a ManagedClusterModule, that is never a spoke."""
        return self._own if driver.cluster_selector is None else self._hub

    def ensure(
        self,
        driver: _spec.Driver,
        kernel: str,
        machine: str,
        *,
        push: bool = True,
        trusting: bool = False,
        optional: bool = False,
    ) -> Made:
        """The registry is asked once in a call; or, if `trusting`, not at all when an earlier run knew the answer.

        Raises NoMappingError; ImageNotFoundError if it is missing and nothing here may make it; BuildFailedError;
        or another KmodError. Only the first names the driver. With `optional`, a recent absence is trusted too.
        """
        recipe = self._recipe(driver, kernel, machine)
        if recipe is None:
            return Made("", Done.IN_TREE)
        if recipe.source.is_local:
            return self._on_disk(recipe)
        inputs, doubt = self.inputs_of(driver, kernel, machine)
        with opened(self._cache, self._run):
            question = (inputs, doubt, push, self.settings.managed, self.settings.dry)
            memory = KnownImages(self._run, self._cache, recipe, question, self.settings.call)
            if trusting and (made := memory.of_any_run(optional)):
                return made
            with self._run.lock("tag", str(recipe.source)):
                try:
                    made = memory.of_this_run() or self._settle(recipe, memory, inputs, doubt, push)
                except KmodError as error:
                    memory.keep_failure(error)
                    raise
                memory.keep(made)
                return made

    def inputs_of(self, driver: _spec.Driver, kernel: str, machine: str) -> tuple[str, str]:
        """The fingerprint of what the image is made from; or, if that cannot be read, why. No registry is asked."""
        recipe = self._recipe(driver, kernel, machine)
        if recipe is None or not recipe.makes or self.settings.managed:
            return "", ""
        try:
            with opened(self._cache, self._run):
                stake(self._run, recipe, recipe.inputs)
                return recipe.inputs, ""
        except KmodError as error:
            return "", str(error)

    def say_once(self, line: str, *subject: str) -> None:
        """Nothing, if another host of this run has spoken of the same subject."""
        with opened(self._run), self._run.lock("said"):
            if not self._run.read("said", *subject):
                self._run.write(True, "said", *subject)
                self.settings.say(line)

    def _recipe(self, driver: _spec.Driver, kernel: str, machine: str) -> ImageInputs | None:
        key = (driver.key, kernel, machine)
        if key not in self._recipes or self._recipes[key].driver != driver:
            resolved = _spec.resolve(driver, kernel)
            if resolved.source is None:
                return None
            tools = (self.lookup(driver), self.images.registries, self.settings.keys)
            self._recipes[key] = ImageInputs(driver, kernel, machine, resolved, resolved.source, *tools)
        return self._recipes[key]

    def _on_disk(self, recipe: ImageInputs) -> Made:
        source = recipe.source
        archive = split_archive(source.image or "")
        if not os.path.exists(archive[1] if archive else str(source)):
            note = ". What is built or signed is pushed, so name an image in a registry" if recipe.makes else ""
            raise ImageNotFoundError(f"{source}: no such file or folder on the controller{note}")
        return Made(str(source), Done.PRESENT, source=source)

    def _settle(self, recipe: ImageInputs, memory: KnownImages, inputs: str, doubt: str, push: bool) -> Made:
        image, settings = str(recipe.source), self.settings
        tag = look(self.images.registries, recipe.remote, recipe.machine)
        reason = self._reason(recipe, tag, memory, inputs)
        if not reason:
            return self._present(recipe, tag, doubt)
        if settings.dry:
            steps = BuildPipeline(recipe, self.images, settings, None).foresee(reason, push)
            return Made(image, Done.WOULD_BUILD if recipe.resolved.build else Done.WOULD_SIGN, pushed=push, steps=steps)
        making = BuildPipeline(recipe, self.images, settings, recipe.lookup.connect())
        with self._cache.lock("workshop", image), contextlib.ExitStack() as turn:

            def take_lease() -> leases.Hold | None:
                turn.close()
                return turn.enter_context(self._lease(recipe, making.warnings))

            hold = take_lease()
            # Another run may have made it while this one waited.
            tag = look(self.images.registries, recipe.remote, recipe.machine)
            reason = self._reason(recipe, tag, memory, inputs)

            def due() -> Tag | None:
                """Another may have built without the Lease, or taken it over. Nodes may run that image by now."""
                nonlocal tag
                if hold and not hold.renew():
                    take_lease()
                before, tag = tag, look(self.images.registries, recipe.remote, recipe.machine)
                if not self._reason(recipe, tag, memory, inputs):
                    return None
                if tag.serves and (not before.serves or tag.marks != before.marks):
                    raise KmodError("another run pushed it meanwhile, from other inputs, so it is left alone")
                return tag

            made = making.make(due, reason, push, memory.claim) if reason else None
            return made or self._present(recipe, tag, doubt)

    def _reason(self, recipe: ImageInputs, tag: Tag, memory: KnownImages, inputs: str) -> str:
        """Why the image has to be made; empty if it does not."""
        image, marks = str(recipe.source), tag.marks
        able = recipe.makes and not self.settings.managed and not recipe.source.has_digest
        if not tag.serves:
            lack = f"it has no image for {recipe.machine}" if tag.digest else "no such image"
            if not able:
                why = "kernel_modules_managed is set, so the hub must build and sign it"
                why = why if self.settings.managed else "An image that is named by its digest cannot be built"
                raise ImageNotFoundError(f"{image}: {lack}" + (f". {why}" if recipe.makes else ""))
            if tag.digest and not marks:
                raise NotInImageError(
                    f"{image}: {lack}, and someone else pushed it, so it is left alone. Use another tag"
                )
            return f"it has no image for {recipe.machine}" if tag.digest else "it does not exist"
        if (
            self.settings.managed
            and recipe.makes
            and not recipe.source.has_digest
            and marks
            and marks.is_before(recipe.trigger)
        ):
            # Taken now, the old image would pass for the new one for good.
            raise ImageNotFoundError(f"{image}: the hub has not yet made it for the rebuild trigger {recipe.trigger}")
        if not able or (marks and marks.kernel != recipe.kernel):
            return ""
        dry, connect = self.settings.dry, recipe.lookup.connect
        moved = marks.trigger != recipe.trigger if marks else memory.trigger_moved(tag.digest, connect(), dry)
        if moved and recipe.trigger:
            return "the rebuild trigger changed"
        return "its inputs changed" if marks and inputs and marks.inputs != inputs else ""

    def _present(self, recipe: ImageInputs, tag: Tag, doubt: str) -> Made:
        source = pinned(recipe, tag.digest)
        made = Made(str(recipe.source), Done.PRESENT, tag.digest, source, ours=tag.marks is not None)
        if tag.marks and recipe.makes and tag.marks.kernel != recipe.kernel:
            try:
                BuildPipeline(recipe, self.images, self.settings, None).check(source)
            except NotInImageError as error:
                raise NotInImageError(
                    f"{made.image} was built for {tag.marks.kernel}, and is not built over for {recipe.kernel}. "
                    f"Put ${{KERNEL_FULL_VERSION}} in its tag. {error}"
                ) from None
        unnoticed = f"{made.image} is used as it is, since what it is made from cannot be read: {doubt}"
        return replace(made, warnings=(unnoticed,)) if doubt and made.ours else made

    @contextlib.contextmanager
    def _lease(self, recipe: ImageInputs, warnings: list[str]) -> Iterator[leases.Hold | None]:
        """Without one, the worst is that another controller builds the same image too."""
        client, image, hold = recipe.lookup.connect(), str(recipe.source), None
        with contextlib.ExitStack() as stack:
            try:
                if client:
                    lease = leases.held(
                        client,
                        recipe.driver.namespace,
                        f"kmod-build-{fingerprint(image)[:20]}",
                        patience=_RIVALS * self.settings.build_timeout + 2 * leases.DURATION,
                        waiting=lambda holder: self.settings.say(f"{image}: waiting for {holder}, which is making it"),
                    )
                    hold = stack.enter_context(lease)
            except (leases.BusyError, InterruptError):
                raise
            except KmodError as error:
                warnings.append(f"{image} is made without a Lease, so another controller may make it too: {error}")
            yield hold
