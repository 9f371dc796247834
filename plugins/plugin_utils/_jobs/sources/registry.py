"""An image in a registry, pulled by the controller or by the node's own runtime."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._agent import Call
from ....module_utils._codec import decode
from ....module_utils._errors import KmodError
from ....module_utils._plan.fitness import check_fitness
from ....module_utils._plan.goals import is_stored
from ....module_utils._runtimes.logins import login_for
from ....module_utils._runtimes.request import Pull
from ....module_utils._store.model import Payload
from ....module_utils._store.state import Build
from ..._models.progress import reporting_progress
from ..._models.source import Source
from ..apply.link import UnreachableError
from ..build import Prepared
from .base import PayloadSource
from .node import RequestKey, TargetNode

POLICY_ON_NODE = (
    "a node's runtime knows nothing of kernel_modules_signature_policy, so with `pull: node` it would "
    "not hold. Let the controller pull, or give the policy to the runtime instead."
)


class RegistryImage(PayloadSource):
    def applies(self) -> bool:
        return not self.location.is_local

    def prepare(self, push: bool = True) -> Prepared:
        return self.image_builder.ensure(self.target.driver, self.target.kernel, self.target.machine, push=push)

    def payload(self, location: Source, modules: Sequence[str], optional: bool = False) -> Payload:
        target = self.target
        return self.images.payload(location, target.kernel, target.machine, modules, self._credentials, optional)

    def build_for(self, node: TargetNode) -> Build:
        request = self._request(node)
        return self._stored_or_pulled(node, self.location, request, self._stored(node, request))

    def _request(self, node: TargetNode) -> RequestKey:
        policy = self.images.registries.policy
        if policy and self._node_pulls(node):
            raise KmodError(POLICY_ON_NODE)
        return RequestKey(self._fingerprint(policy.fingerprint) if policy else self._fingerprint())

    def _stored(self, node: TargetNode, request: RequestKey) -> Build | None:
        return None if self._must_ask_registry(node) else node.stored_build(self.target, request)

    def _stored_or_pulled(
        self, node: TargetNode, location: Source, request: RequestKey, stored: Build | None = None
    ) -> Build:
        if stored:
            return self._build(node, stored.payload, stored.request)
        if self._node_pulls(node):
            payload = self._pull_on_node(node, location, str(request))
        else:
            payload = self.payload(location, self.resolved.modules_from_source, optional=not self.target.running)
        return self._build(node, payload, str(request))

    def _pull_on_node(self, node: TargetNode, location: Source, request: str) -> Payload:
        target, options = self.target, node.options
        only_looks = options.dry and not options.pull_ahead
        record = node.observed.state.next_record(target.driver.key)
        current = record.current.get(target.kernel) if record else None
        if only_looks and current and current.request == request and is_stored(current, node.observed):
            node.warn(target, f"nothing is pulled now, so whether {location} has moved is not known")
            return current.payload
        failure = (options.host, node.observed.session.boot_id, target.kernel, request)
        if not target.running:
            self.images.raise_remembered(*failure)
        if only_looks:
            step = f"pull {location} on the node, and check and use it for {target.kernel}"
            node.defer(target, f"{step} (not pulled now, so unchecked)")
            return Payload()
        try:
            payload = self._call_runtime(node, location)
            check_fitness(self._build(node, payload, request), target.kernel, target.machine)
        except UnreachableError:
            raise
        except KmodError as error:
            self.images.remember(error, *failure)
            raise
        node.pulled.update(payload.blobs())
        return payload

    def _call_runtime(self, node: TargetNode, location: Source) -> Payload:
        image, options, modules = str(location), node.options, self.resolved.modules_from_source
        policy = "Always" if options.refresh and location.pull_policy != "Never" else location.pull_policy
        secret = self._credentials()
        login = login_for(secret, image, "the imageRepoSecret") if secret else None
        pull = Pull(image, policy, location.dir_name, self.target.kernel, modules, location.firmware)
        call = Call("pull", pull=replace(pull, login=login, keep=not options.dry))
        try:
            with reporting_progress(options.tell, f"{image} has been downloading on the node"):
                return decode(Payload, node.link.call(call)["payload"])
        except KmodError as error:
            raise type(error)(f"{image}: {error}") from None

    def _credentials(self) -> bytes | None:
        return self.image_builder.lookup(self.target.driver).credentials(self.target.driver)

    def _node_pulls(self, node: TargetNode) -> bool:
        return (self.target.driver.pull or node.options.pull) == "node"

    def _must_ask_registry(self, node: TargetNode) -> bool:
        return not self.location.has_digest and (node.options.refresh or self.location.pull_policy == "Always")
