"""A payload from an image that the node's own runtime fetches."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path

from .._errors import KmodError, explain
from .._kernel.node import Node
from .._payloads.assembly import assemble, name_other_kernels
from .._payloads.disk import Disk
from .._payloads.selection import NoKernelFolderError
from .._payloads.tree import PayloadRequest
from .._store import store
from .._store.lock import locked
from .._store.model import Payload
from . import containerd, grpc, storage
from .blob_store import NodeBlobStore
from .logins import login_for
from .programs import Runtime
from .request import Login, Pull

_CRIO = "/run/crio/crio.sock"
_KUBELET_LOGINS = ("/var/lib/kubelet/config.json", "/root/.docker/config.json")


def pull(node: Node, order: Pull) -> Payload:
    """The files that the store lacks are left in `store.PULLED`, for the change that follows."""
    runtime = _runtime(node)
    try:
        identity = _present(node, runtime, order)
        with locked(node), runtime.mounted(identity) as folder:
            return _take(node, folder, order)
    except (KmodError, OSError) as error:
        # Registries redirect to storage with a token in the query.
        cause = re.sub(r'(https?://[^\s"?]*)\?[^\s"]*', r"\1", explain(error))
        raise KmodError(f"with the node's {runtime.name}: {cause}") from None


def _runtime(node: Node) -> Runtime:
    """The one that Kubernetes uses, if there are several. Docker's containerd has no CRI, and is passed over."""
    silent = []
    for socket in () if node.exists(_CRIO) else filter(node.exists, containerd.SOCKETS):
        try:
            return containerd.Containerd(node, socket)
        except grpc.GrpcError as error:
            silent.append(f"{socket}: {'its CRI plugin is off' if error.status == grpc.UNIMPLEMENTED else error}")
    for tool in filter(node.find_program, storage.TOOLS):
        return storage.Storage(node, tool)
    found = "; ".join(silent) or ("CRI-O is read with podman or buildah" if node.exists(_CRIO) else "")
    raise KmodError(
        "`pull: node` needs a running containerd, or podman or buildah, and the node has none"
        f"{f' ({found})' if found else ''}. Start or install one, or set `pull: controller`"
    )


def _present(node: Node, runtime: Runtime, order: Pull) -> str:
    identity = "" if order.policy == "Always" else runtime.find(order.image)
    if not identity and order.policy == "Never":
        raise KmodError("it does not have the image, whose pull policy is Never")
    if not identity:
        runtime.pull(order.image, order.login or _kubelets_login(node, order.image))
        identity = runtime.find(order.image)
    if not re.fullmatch("(sha256:)?[0-9a-f]{64}", identity):
        raise KmodError("it has pulled the image, and cannot find it again")
    return identity


def _kubelets_login(node: Node, image: str) -> Login | None:
    for path in _KUBELET_LOGINS:
        if config := node.read_bytes(path):
            return login_for(config, image, path)
    return None


def _take(node: Node, folder: str, order: Pull) -> Payload:
    work = Path(node.at(store.PULLED), "work")
    store.make_folders(node, store.PULLED)
    work.mkdir(exist_ok=True)
    try:
        blob_store = NodeBlobStore(node, work)
        content = Disk(blob_store, folder)
        try:
            payload = assemble(
                blob_store, content, PayloadRequest(order.dir_name, order.kernel, order.modules, order.firmware)
            )
        except NoKernelFolderError as error:
            raise KmodError(name_other_kernels(blob_store, content, error)) from None
        for blob in set(payload.blobs()) if order.keep else ():
            if not store.is_intact(node, blob.digest):
                blob_store.path(blob).replace(work.with_name(blob.digest))
        return payload
    finally:
        shutil.rmtree(work, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(work.parent)
