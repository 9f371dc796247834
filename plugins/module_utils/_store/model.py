"""What a driver is to a node. These types cross the link and are stored, so fields are only ever added."""

from dataclasses import dataclass, field
from typing import Dict, Optional, Tuple

ANY_KERNEL = "*"
DEFAULT_FIRMWARE_FOLDER = "/lib/firmware"


@dataclass(frozen=True)
class Blob:
    """A file's bytes, named by their SHA-256 in hex."""

    digest: str
    size: int


@dataclass(frozen=True)
class ModuleFile:
    """An uncompressed .ko, and what it says of itself. Module names are normalised."""

    blob: Blob
    build_id: str  # empty if it was linked without one
    vermagic: str
    architecture: str  # a key of `ARCHITECTURES`
    depends: Tuple[str, ...] = ()  # in the payload or on the node
    soft_pre: Tuple[str, ...] = ()
    soft_post: Tuple[str, ...] = ()
    parameters: Tuple[str, ...] = ()  # the names that it accepts
    signed: bool = False


@dataclass(frozen=True)
class Payload:
    """The files of one image that one kernel needs."""

    modules: Dict[str, ModuleFile] = field(default_factory=dict)
    firmware: Dict[str, Blob] = field(default_factory=dict)  # by path below the firmware folder

    def blobs(self) -> Tuple[Blob, ...]:
        return (*(module.blob for module in self.modules.values()), *self.firmware.values())


@dataclass(frozen=True)
class Command:
    argv: Tuple[str, ...]
    timeout: int = 30


@dataclass(frozen=True)
class Settings:
    """How a driver is loaded. Module names are normalised."""

    modules: Tuple[str, ...] = ()  # in load order; the last is the driver itself and takes the parameters
    parameters: Tuple[str, ...] = ()  # one each, in the kernel's syntax: debug=1, msg="hi there", flag
    replaces: Tuple[str, ...] = ()  # in unload order
    force_vermagic: bool = False
    force_modversion: bool = False
    force_unload: bool = False
    health_check: Optional[Command] = None
    pre_unload: Tuple[Command, ...] = ()
    post_load: Tuple[Command, ...] = ()
    persistent: bool = True
    initramfs: bool = False
    firmware_folder: str = DEFAULT_FIRMWARE_FOLDER
    set_firmware_class_path: bool = False
