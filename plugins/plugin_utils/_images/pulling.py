"""Getting an image's layers into the cache, and knowing when they are there already."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._drivers.model import Blob
from ...module_utils._errors import KmodError
from .._models import RegistryTLS, Source
from . import access, skopeo
from .cache import Cache
from .errors import ImageNotFoundError
from .skopeo import Choice, Fault, SkopeoError
from .streams import Unpacked, chunks

Credentials = Callable[[], bytes | None]

REMEMBER_SECONDS = 3600
_REFERENCE = re.compile(
    r"(?P<repository>[\w\[][\w.:\[\]/-]*?)(?P<tag>:\w[\w.-]{0,127})?(?P<digest>@sha256:[0-9a-f]{64})?", re.ASCII
)


@dataclass(frozen=True)
class Puller:
    cache: Cache
    auth_file: str | None
    ca_file: str | None
    refresh: bool

    def from_registry(
        self, source: Source, machine: str, credentials: Credentials | None, optional: bool
    ) -> list[Blob]:
        started = time.time()
        repository, reference = _split(source.image or "")
        name = ("name", reference, machine)
        failure = ("failure", reference, machine, source.tls, self.auth_file, self.ca_file)
        must_ask = source.pull_policy != "Never" and (self.refresh or source.pull_policy == "Always")
        if not must_ask and (layers := self._named(name)) is not None:
            return layers
        if source.pull_policy == "Never":
            raise KmodError(f"it is not in the cache {self.cache.folder}, and its pull policy is Never")
        with self.cache.lock(*name):
            # An answer that came while this process waited for the lock is as fresh as its own would be.
            if (layers := self._named(name, since=started if must_ask else None)) is not None:
                return layers
            self._raise_remembered(failure, started, optional)
            try:
                choice, options = self._ask(reference, machine, source.tls, credentials)
                digest, layers = self._copy(f"docker://{reference}", choice, options)
            except SkopeoError as error:
                self.cache.write({"fault": error.fault.name, "detail": error.detail, "at": time.time()}, *failure)
                raise _public(error) from None
            self.cache.forget(*failure)
            self._name(digest, name)
            if digest == choice.digest:
                self._name(digest, ("name", f"{repository}@{choice.named}", machine))
            return layers

    def from_disk(self, transport: str, path: str, tag: str, stamp: str, machine: str) -> list[Blob]:
        """`stamp` stands for the bytes at `path`."""
        name = ("name", transport, stamp, tag, machine)
        with self.cache.lock(*name):
            if (layers := self._named(name)) is not None:
                return layers
            link = _stand_in(Path(path), self.cache.scratch() / "source")
            location = f"{transport}:{link}" + (f":{tag}" if tag else "")
            try:
                digest, layers = self._copy(location, skopeo.choose(location, machine, self.cache.scratch()))
            except SkopeoError as error:
                raise _public(SkopeoError(error.fault, error.detail.replace(str(link), path))) from None
            self._name(digest, name)
            return layers

    def _ask(
        self, reference: str, machine: str, tls: RegistryTLS, credentials: Credentials | None
    ) -> tuple[Choice, list[str]]:
        scratch, options = self.cache.scratch(), []
        secret = credentials() if credentials else None
        if auth_file := access.write_auth_file(scratch, reference.partition("/")[0], self.auth_file, secret):
            options.append(f"authfile={auth_file}")
        if self.ca_file:
            options.append(f"cert-dir={access.write_certificates(self.cache.scratch(), self.ca_file)}")
        # skopeo has one switch for both settings. It is thrown only for the trouble that the one given allows.
        if not (tls.insecure and tls.skip_verify):
            allowed = {
                Fault.PLAIN_HTTP: tls.insecure,
                Fault.UNREACHABLE: tls.insecure,
                Fault.UNTRUSTED: tls.skip_verify,
            }
            try:
                return skopeo.choose(f"docker://{reference}", machine, scratch, options), options
            except SkopeoError as error:
                if not allowed.get(error.fault):
                    raise
        options.append("tls-verify=false")
        return skopeo.choose(f"docker://{reference}", machine, scratch, options), options

    def _copy(self, location: str, choice: Choice, options: Sequence[str] = ()) -> tuple[str, list[Blob]]:
        """Copies by the name as given, as mirrors and signature policies go by it; what arrives names itself."""
        with self.cache.lock("image", choice.digest):
            if (layers := self._layers(choice.digest)) is not None:
                return choice.digest, layers
            digest, files = skopeo.copy(location, choice, self.cache.scratch(), options)
            blobs = {file: self.cache.adopt(file, file.name) for file in set(files)}
            layers = [blobs[file] for file in files]
            self.cache.write([[layer.digest, layer.size] for layer in layers], "image", digest)
            return digest, layers

    def _name(self, digest: str, name: tuple[str, ...]) -> None:
        self.cache.write({"digest": digest, "at": time.time()}, *name)

    def _named(self, name: tuple[str, ...], since: float | None = None) -> list[Blob] | None:
        record = self.cache.read(*name)
        if record is None or (since is not None and not since <= record["at"] <= time.time()):
            return None
        return self._layers(record["digest"])

    def _layers(self, digest: str) -> list[Blob] | None:
        rows = self.cache.read("image", digest)
        layers = [Blob(*row) for row in rows or ()]
        return layers if rows is not None and all(map(self.cache.has, layers)) else None

    def _raise_remembered(self, key: tuple[object, ...], started: float, optional: bool) -> None:
        record = self.cache.read(*key)
        if record is None or not 0 <= time.time() - record["at"] < REMEMBER_SECONDS:
            return
        error = SkopeoError(Fault[record["fault"]], record["detail"])
        # Forks that queued behind a dead registry would otherwise each wait out its timeout in turn.
        if record["at"] >= started and error.fault is Fault.UNREACHABLE:
            raise _public(error)
        if optional and not self.refresh:
            seen = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(record["at"]))
            raise _public(error, f". Seen at {seen} and kept for an hour; `kernel_modules_refresh: true` asks again")


def _stand_in(path: Path, name: Path) -> Path:
    """skopeo ends a path at its first colon, and version 1.9 misreads some compressed archives."""
    if path.is_file():
        with path.open("rb") as file:
            stream = Unpacked(file)
            if stream.compressed:
                with name.open("wb") as plain:
                    plain.writelines(chunks(stream))
                return name
    name.symlink_to(path.absolute())
    return name


def _split(image: str) -> tuple[str, str]:
    """The repository, and the reference for skopeo, which takes a tag or a digest but not both."""
    match = _REFERENCE.fullmatch(image.removeprefix("docker://"))
    if match is None:
        raise KmodError("it is not an image reference; expected REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST")
    if not (match["digest"] or match["tag"]):
        raise KmodError("an image needs a tag or a digest")
    return match["repository"], match["repository"] + (match["digest"] or match["tag"])


def _public(error: SkopeoError, note: str = "") -> KmodError:
    return (ImageNotFoundError if error.fault is Fault.NOT_FOUND else KmodError)(f"{error}{note}")
