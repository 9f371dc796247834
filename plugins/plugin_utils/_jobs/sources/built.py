"""An image in a registry that the controller builds or signs when it is missing or out of date."""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._errors import KmodError
from ....module_utils._store.model import Payload
from ....module_utils._store.state import Build
from ..._images import ImageNotFoundError
from ..._images.errors import UnansweredError
from ..build import Prepared
from ..build.inputs import trigger_of
from .node import RequestKey, TargetNode
from .registry import RegistryImage


class BuiltImage(RegistryImage):
    """Also any image with a rebuild trigger, since a new trigger means that it is pulled again."""

    def applies(self) -> bool:
        may_change = self.resolved.is_built_or_signed or bool(trigger_of(self.target.driver))
        return super().applies() and self.location.pull_policy != "Never" and may_change

    def build_for(self, node: TargetNode) -> Build:
        location = self.location
        request, stored, __ = self._look_up(node)
        if stored:
            return self._stored_or_pulled(node, location, request, stored)
        if self._node_pulls(node) and (self.image_builder.settings.managed or not self.resolved.is_built_or_signed):
            # The controller may have no way to this registry.
            location = replace(location, pull_policy="Always") if request.trigger else location
            return self._stored_or_pulled(node, location, request)
        try:
            return self._ensured(node, request, trusting=not self._must_ask_registry(node))
        except ImageNotFoundError:
            if not self.target.running:
                raise
            return self._ensured(node, request, trusting=False)  # an earlier run may have seen it there
        except UnansweredError as error:
            return self._without_registry(node, error)

    def _look_up(self, node: TargetNode) -> tuple[RequestKey, Build | None, str]:
        """The request, the node's build that meets it, and the whole fingerprint of the image's inputs."""
        target = self.target
        inputs, unreadable = self.image_builder.inputs_of(target.driver, target.kernel, target.machine)
        request = self._request(node)._replace(trigger=trigger_of(target.driver), inputs=inputs[:32])
        stored = self._stored(node, request)
        if stored and unreadable and RequestKey.of(stored).inputs:
            node.warn(target, f"{self.location} stays, since what it is made from cannot be read: {unreadable}")
        return request, stored, inputs

    def _ensure(self, node: TargetNode, trusting: bool) -> Prepared:
        target = self.target
        prepared = self.image_builder.ensure(
            target.driver, target.kernel, target.machine, trusting=trusting, optional=not target.running
        )
        node.record(target, prepared)
        return prepared

    def _ensured(self, node: TargetNode, request: RequestKey, trusting: bool) -> Build:
        prepared = self._ensure(node, trusting)
        if prepared.source is None:
            return self._build(node, Payload(), str(request))
        # Someone else's image is not built from our inputs, so a change of those is no reason to pull it again.
        older = None if prepared.ours else self._stored(node, request._replace(inputs=""))
        if older is None:
            return self._stored_or_pulled(node, prepared.source, request)
        if request.inputs and RequestKey.of(older).inputs not in ("", request.inputs):
            advice = "change the rebuild trigger to build it"
            node.warn(self.target, f"its inputs changed, but someone else made {prepared.image}; {advice}")
        return self._build(node, older.payload, str(request))

    def _without_registry(self, node: TargetNode, error: KmodError) -> Build:
        """Uses a copy whose inputs were never known: the node's, else its runtime's or the cache's.

        The next run asks the registry again.
        """
        request, node_pulls = self._request(node), self._node_pulls(node)
        stored = self._stored(node, request)
        if (stored and RequestKey.of(stored).inputs) or (self._must_ask_registry(node) and not node_pulls):
            raise error
        location = self.location if node_pulls else replace(self.location, pull_policy="Never")
        try:
            build = self._stored_or_pulled(node, location, request, stored)
        except KmodError as own:
            both = type(own)(f"{str(own).rstrip('.')}. Nor can the controller make it: {error}")
            raise both if node_pulls else error from None
        node.warn(self.target, f"the copy at hand is used, and may be out of date: {error}")
        return build
