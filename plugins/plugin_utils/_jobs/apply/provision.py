"""Where one node gets a driver's files for one kernel: its own store, an image, or one that is made for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ....module_utils._codec import fingerprint
from ....module_utils._errors import KmodError
from ....module_utils._plan.goals import is_stored
from ....module_utils._store.state import Build
from ... import _spec
from ..._images import ImageNotFoundError
from ..._images.errors import UnansweredError
from ..._models.source import Source
from ..build import ImageBuilder, Made
from ..build.inputs import trigger_of
from .supply import Supply

POLICY_ON_NODE = (
    "a node's runtime knows nothing of kernel_modules_signature_policy, so with `pull: node` it would "
    "not hold. Let the controller pull, or give the policy to the runtime instead."
)


class Asked(NamedTuple):
    """`Build.request`. A tag may come to hold other bytes, and the later parts tell a node's copy from those."""

    image: str  # a fingerprint of its name, what is wanted of it, and the signature policy
    trigger: str = ""
    inputs: str = ""

    def __str__(self) -> str:
        return ".".join(self).rstrip(".")

    @classmethod
    def of(cls, build: Build) -> Asked:
        return cls(*build.request.split(".")[:3])

    def is_met_by(self, build: Build) -> bool:
        """A part that is empty here is not known, so anything meets it."""
        return all(mine in ("", theirs) for mine, theirs in zip(self, Asked.of(build), strict=True))


@dataclass
class Provision:
    supply: Supply
    image_builder: ImageBuilder | None
    driver: _spec.Driver
    kernel: str
    resolved: _spec.Resolved
    source: Source
    blank: Build  # lacks only its payload and request
    credentials: Callable[[], bytes | None]
    steps: list[str]  # gains the images that were made for this node
    warnings: list[str]

    def build(self) -> Build:
        driver, resolved, source = self.driver, self.resolved, self.source
        trigger, makes = trigger_of(driver), resolved.is_made
        image_builder = (
            self.image_builder if self._remote and source.pull_policy != "Never" and (makes or trigger) else None
        )
        inputs, doubt = (
            image_builder.inputs_of(driver, self.kernel, self.supply.observed.machine) if image_builder else ("", "")
        )
        asked = Asked(self._name, trigger if image_builder else "", inputs[:32])
        held = self._held(asked)
        if held and doubt and Asked.of(held).inputs:
            self._warn(f"{source} stays, since what it is made from cannot be read: {doubt}")
        if held or image_builder is None:
            return self._fetched(source, held.request if held else str(asked), held)
        if self._by_node and (image_builder.settings.managed or not makes):
            # The controller may have no way to this registry.
            return self._fetched(replace(source, pull_policy="Always") if trigger else source, str(asked))
        older = self._held(asked._replace(inputs=""))
        try:
            return self._ensured(image_builder, asked, older, trusting=not self._fresh)
        except ImageNotFoundError:
            if self._optional:
                raise
            return self._ensured(image_builder, asked, older, trusting=False)  # an earlier run may have seen it there
        except UnansweredError as error:
            return self._without_registry(error)

    def _without_registry(self, error: KmodError) -> Build:
        """A copy whose inputs were never known will do: the node's, else its runtime's or the cache's.

        The next run asks again.
        """
        held = self._held(Asked(self._name))
        if (held and Asked.of(held).inputs) or (self._fresh and not self._by_node):
            raise error
        source = self.source if self._by_node else replace(self.source, pull_policy="Never")
        try:
            build = self._fetched(source, held.request if held else self._name, held)
        except KmodError as own:
            both = type(own)(f"{str(own).rstrip('.')}. Nor can the controller make it: {error}")
            raise both if self._by_node else error from None
        self._warn(f"the copy at hand is used, and may be out of date: {error}")
        return build

    def _ensured(self, image_builder: ImageBuilder, asked: Asked, older: Build | None, trusting: bool) -> Build:
        machine = self.supply.observed.machine
        made = image_builder.ensure(self.driver, self.kernel, machine, trusting=trusting, optional=self._optional)
        self._note(made)
        if made.source is None:
            return replace(self.blank, request=str(asked))
        if older and not made.ours and asked.inputs and Asked.of(older).inputs not in ("", asked.inputs):
            self._warn(
                f"its inputs changed, but someone else made {made.image}; change the rebuild trigger to build it"
            )
        # Someone else's image is not made from our inputs, so it is fetched again no sooner than any other.
        return self._fetched(made.source, str(asked), None if made.ours else older)

    def _note(self, made: Made) -> None:
        for warning in made.warnings:
            self._warn(warning)
        if made.source is None:
            self.supply.unpulled[self.driver.key, self.kernel] = f"{made.steps[0]} (not made now, so unchecked)"
        else:
            self.steps += made.steps

    def _fetched(self, source: Source, request: str, held: Build | None = None) -> Build:
        supply, kernel, build = self.supply, self.kernel, replace(self.blank, request=request)
        modules, machine = self.resolved.modules_from_source, supply.observed.machine
        stored = held.payload if held else None
        payload = supply.payload(self.driver, kernel, source, modules, build, stored, self.credentials)
        payload = payload or supply.images.payload(source, kernel, machine, modules, self.credentials, self._optional)
        return replace(build, payload=payload)

    def _held(self, asked: Asked) -> Build | None:
        """An image that the node has is present, even for a controller with no cache and no registry."""
        if self._fresh or not self._remote:
            return None
        observed, key = self.supply.observed, self.driver.key
        record = observed.state.next_record(key)
        builds = [record.current.get(self.kernel)] if record else []
        builds += [build for target, build in observed.state.builds_of(key) if target == self.kernel]
        same = next((build for build in builds if build and asked.is_met_by(build)), None)
        return same if same and is_stored(same, observed) else None

    def _warn(self, text: str) -> None:
        self.warnings.append(f"{self.driver.name}: {text}")

    @property
    def _name(self) -> str:
        source, policy = self.source, self.supply.images.registries.policy
        if policy and self._by_node:
            raise KmodError(POLICY_ON_NODE)
        trust = [policy.fingerprint] if policy and self._remote else []
        return fingerprint([str(source), source.dir_name, source.firmware, self.resolved.modules_from_source, *trust])

    @property
    def _remote(self) -> bool:
        bundle = self.supply.images.bundle
        return not self.source.is_local and not (bundle and bundle.member(self.driver.key))

    @property
    def _by_node(self) -> bool:
        return self._remote and (self.driver.pull or self.supply.options.pull) == "node"

    @property
    def _fresh(self) -> bool:
        return "@" not in str(self.source) and (self.supply.options.refresh or self.source.pull_policy == "Always")

    @property
    def _optional(self) -> bool:
        return self.kernel != self.supply.observed.kernel
