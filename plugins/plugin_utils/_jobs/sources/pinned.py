"""An image of a ManagedClusterModule, which has one digest on all the spokes of a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ....module_utils._store.model import Payload
from ....module_utils._store.state import Build
from ..._images import ImageNotFoundError
from ..._images.cache import Cache, opened
from ..._images.errors import RegistryDownError
from ..._images.registries import Remote
from ..._models.references import parse_reference
from .base import RequestKey, TargetNode
from .registry import BuiltImage


class PinnedImage(BuiltImage):
    """The node's record names the image as NAME:TAG@DIGEST, so that a controller with no cache learns the pin."""

    def applies(self) -> bool:
        location = self.location
        may_move = not (location.is_local or location.has_digest or location.pull_policy == "Never")
        return may_move and self.target.driver.cluster_selector is not None

    def build_for(self, node: TargetNode) -> Build:
        target, settings = self.target, self.image_builder.settings
        request, stored, inputs = self._look_up(node)
        # A tag that is built here gains an architecture at a time, and so a new digest.
        built_for = (target.machine, target.kernel) if self.resolved.is_built_or_signed else ()
        key = (str(self.location), request.trigger, inputs, *built_for)
        pin = Pin(Cache(settings.run_folder), self.images.registries.cache, key, settings.dry)
        try:
            return self._pinned(node, pin, request, stored, self._must_ask_registry(node))
        except ImageNotFoundError:
            if not target.running:
                raise
            return self._pinned(node, pin, request, stored, fresh=True)  # the registry has lost an earlier run's pin
        except RegistryDownError as error:
            if stored is None:
                raise
            node.warn(target, f"the node keeps its copy, which may not be what the other spokes have: {error}")
            return replace(self._build(node, stored.payload, stored.request), source=stored.source)

    def _pinned(self, node: TargetNode, pin: Pin, request: RequestKey, stored: Build | None, fresh: bool) -> Build:
        own = parse_reference(stored.source).digest if stored else None
        digest = pin.digest(
            own or "", fresh, not self.target.running, lambda trusting: self._ensure(node, trusting).digest
        )
        if not digest:
            return self._build(node, Payload(), str(request))
        name = f"{self.location}@{digest}"
        same = stored if stored and stored.source == name else None
        image = Remote(str(self.location)).at(digest).image
        location = replace(self.location, image=image, pull_policy="IfNotPresent")
        return replace(self._stored_or_pulled(node, location, request, same), source=name)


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
                if pinned and not self.dry:
                    with opened(self.lasting):
                        self.lasting.write(pinned, "pin", *self.key)
            if pinned:
                self.run.write([pinned, confirmed], "pin", *self.key)
            return str(pinned)

    def _remembered(self) -> str:
        with opened(self.lasting):
            return str(self.lasting.read("pin", *self.key) or "")
