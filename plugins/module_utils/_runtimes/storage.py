"""podman and buildah. They share CRI-O's images, mirrors and signature policy."""

from __future__ import annotations

import contextlib
import json
import tempfile
from typing import Iterator

from .._errors import KmodError
from .._kernel.node import Node
from .logins import as_entry, repository_of
from .request import MOUNT_NAME, Login, run

# {id} is the image and {name} a working container, without which buildah mounts nothing.
TOOLS = {
    "podman": {
        "find": ["image inspect --format={{{{.Id}}}}"],
        "pull": ["pull --quiet"],
        "mount": ["image mount {id}"],
        "unmount": ["image unmount {id}"],
    },
    "buildah": {
        "find": ["inspect --type=image --format={{{{.FromImageID}}}}"],
        "pull": ["pull --quiet --policy=always"],
        "mount": ["from --pull-never --name={name} {id}", "mount {name}"],
        "unmount": ["rm {name}"],
    },
}


class Storage:
    def __init__(self, node: Node, name: str) -> None:
        self._node, self.name = node, name

    def find(self, image: str) -> str:
        try:
            return self._do("find", image)
        except KmodError:
            return ""

    def pull(self, image: str, login: Login | None) -> None:
        if login is None:
            self._do("pull", image)
            return
        with tempfile.NamedTemporaryFile(dir=self._node.at("/run"), prefix="baremetal-kmod.auth.") as file:
            file.write(json.dumps({"auths": {repository_of(image).partition("/")[0]: as_entry(login)}}).encode())
            file.flush()
            self._do("pull", f"--authfile={file.name}", image)

    @contextlib.contextmanager
    def mounted(self, identity: str) -> Iterator[str]:
        try:
            yield self._mount(identity)
        finally:
            with contextlib.suppress(KmodError):
                self._do("unmount", identity=identity)

    def _mount(self, identity: str) -> str:
        try:
            return self._do("mount", identity=identity)
        except KmodError as error:
            if "already in use" not in str(error):
                raise
        self._do("unmount", identity=identity)  # what an interrupted run left
        return self._do("mount", identity=identity)

    def _do(self, job: str, *arguments: str, identity: str = "") -> str:
        answer = ""
        for line in TOOLS[self.name][job]:
            words = line.format(id=identity, name=MOUNT_NAME + identity[-32:]).split()
            answer = run(self._node, [self._node.program(self.name), "--log-level=error", *words, *arguments])
        return answer
