"""What the controller asks of a node's container runtime."""

from dataclasses import dataclass, field
from typing import Optional, Tuple

PULL_SECONDS = 3600


@dataclass(frozen=True)
class Login:
    username: str = ""
    password: str = field(default="", repr=False)
    identity_token: str = field(default="", repr=False)


@dataclass(frozen=True)
class Pull:
    image: str
    policy: str
    dir_name: str
    kernel: str
    modules: Tuple[str, ...]
    firmware: Optional[str] = None
    login: Optional[Login] = None
    keep: bool = True  # leave the files where the next change finds them
