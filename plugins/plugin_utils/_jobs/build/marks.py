"""The annotations on an image of ours, and what they say of a tag."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields

from ....module_utils._errors import KmodError
from ..._images import ImageNotFoundError, skopeo
from ..._images.errors import UnansweredError
from ..._images.registries import Registries, Remote
from ..._models.formats import refuse_newer

FORMAT = 1
_PREFIX = "baremetal.kmod/"


@dataclass(frozen=True)
class Marks:
    kernel: str
    architecture: str
    inputs: str
    trigger: str

    @property
    def annotations(self) -> dict[str, str]:
        return {_PREFIX + name: value for name, value in {"format": str(FORMAT), **asdict(self)}.items()}

    def is_before(self, trigger: str) -> bool:
        counted = re.fullmatch("-?[0-9]{1,19}", self.trigger)
        return bool(trigger) and (not counted or int(self.trigger) < int(trigger))

    @classmethod
    def read(cls, annotations: Mapping[str, str]) -> Marks | None:
        written_as = str(annotations.get(f"{_PREFIX}format", ""))
        if not written_as.isdecimal():
            return None
        refuse_newer("it", written_as, FORMAT)
        return cls(*(str(annotations.get(_PREFIX + field.name, "")) for field in fields(cls)))


@dataclass(frozen=True)
class Tag:
    """What a registry has under a name, as one architecture sees it."""

    digest: str = ""  # empty: nothing
    serves: bool = False
    marks: Marks | None = None  # of the image that serves; else of any other
    shared: bool = False  # it has images for other architectures


def look(registries: Registries, remote: Remote, machine: str) -> Tag:
    """One request for the manifest."""
    try:
        raw = registries.manifest(remote)
    except ImageNotFoundError:
        return Tag()
    except UnansweredError:
        raise
    except KmodError as error:
        raise UnansweredError(str(error)) from None
    try:
        choice = skopeo.choose(raw, machine)
    except skopeo.SkopeoError as error:
        if error.fault is not skopeo.Fault.ARCHITECTURE:
            raise KmodError(f"{remote.image}: {error}") from None
        others = (Marks.read(image.get("annotations") or {}) for image in json.loads(raw)["manifests"])
        return Tag(skopeo.digest_of(raw), False, next(filter(None, others), None), shared=True)
    marks = Marks.read(choice.annotations)
    # The architecture in the configuration of someone else's lone image is often just that of its builder.
    serves = marks is None or skopeo.platform_of(marks.architecture)[0] == skopeo.platform_of(machine)[0]
    return Tag(choice.named, serves, marks, shared=choice.named != choice.digest or not serves)
