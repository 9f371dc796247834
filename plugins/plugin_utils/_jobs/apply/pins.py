"""One digest for each image of a ManagedClusterModule, on all the spokes of a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ....module_utils._store.state import Build
from ..._images import ImageNotFoundError
from ..._images.cache import Cache, opened
from ..._images.errors import RegistryDownError
from ..._images.registries import Remote
from ..build import ImageBuilder
from ..build.inputs import trigger_of
from .provision import Asked, Provision


@dataclass(frozen=True)
class Pin:
    """The first host to need the image settles it, from an earlier run's pin or its own copy if it can."""

    run: Cache  # shared by the forks of one run
    lasting: Cache
    key: tuple[str, ...]
    dry: bool = False

    def digest(self, own: str, fresh: bool, optional: bool, ask: Callable[[bool], str]) -> str:
        """`own` is what the node has, if anything. With `fresh`, only the registry's word in this run will do.

        `ask` gives that word, after any build that is due, or nothing if the build is left undone. It is told
        whether an earlier run's answer will do: an `optional` image that is missing would cost a request in each.
        """
        with opened(self.run), self.run.lock("pin", *self.key):
            pinned, confirmed = self.run.read("pin", *self.key) or (self._remembered() or own, False)
            # Neither memory is known to be the newer, and a node must not be taken back on the word of a stale one.
            if not confirmed and (fresh or not pinned or own not in ("", pinned)):
                confirmed = fresh or bool(pinned) or not optional
                pinned = ask(not confirmed)
                self._remember(pinned)
            if pinned:
                self.run.write([pinned, confirmed], "pin", *self.key)
            return str(pinned)

    def _remembered(self) -> str:
        with opened(self.lasting):
            return str(self.lasting.read("pin", *self.key) or "")

    def _remember(self, digest: str) -> None:
        if digest and not self.dry:
            with opened(self.lasting):
                self.lasting.write(digest, "pin", *self.key)


class PinnedProvision(Provision):
    """The node's record names the image as NAME:TAG@DIGEST, so that a controller with no cache learns the pin."""

    def build(self) -> Build:
        image_builder, source = self.image_builder, self.source
        if not (image_builder and self._remote) or source.pull_policy == "Never" or "@" in str(source):
            return super().build()
        machine, makes = self.supply.observed.machine, self.resolved.is_made
        inputs, doubt = image_builder.inputs_of(self.driver, self.kernel, machine)
        trigger = trigger_of(self.driver)
        asked = Asked(self._name, trigger, inputs[:32])
        # A tag that is built here gains an architecture at a time, and so a new digest.
        key = (str(source), trigger, inputs, *([machine, self.kernel] if makes else []))
        pin = Pin(
            Cache(image_builder.settings.run_folder),
            image_builder.images.registries.cache,
            key,
            image_builder.settings.dry,
        )
        held = self._held(asked)
        if held and doubt and Asked.of(held).inputs:
            self._warn(f"{source} stays, since what it is made from cannot be read: {doubt}")
        try:
            return self._pinned(image_builder, pin, asked, held, self._fresh)
        except ImageNotFoundError:
            if self._optional:
                raise
            return self._pinned(
                image_builder, pin, asked, held, fresh=True
            )  # the registry has lost an earlier run's pin
        except RegistryDownError as error:
            if held is None:
                raise
            self._warn(f"the node keeps its copy, which may not be what the other spokes have: {error}")
            return replace(self._fetched(source, held.request, held), source=held.source)

    def _pinned(self, image_builder: ImageBuilder, pin: Pin, asked: Asked, held: Build | None, fresh: bool) -> Build:
        def ask(trusting: bool) -> str:
            machine = self.supply.observed.machine
            made = image_builder.ensure(self.driver, self.kernel, machine, trusting=trusting, optional=self._optional)
            self._note(made)
            return made.digest

        digest = pin.digest(held.source.partition("@")[2] if held else "", fresh, self._optional, ask)
        if not digest:
            return replace(self.blank, request=str(asked))
        name = f"{self.source}@{digest}"
        same = held if held and held.source == name else None
        source = replace(self.source, image=Remote(str(self.source)).at(digest).image, pull_policy="IfNotPresent")
        return replace(self._fetched(source, same.request if same else str(asked), same), source=name)
