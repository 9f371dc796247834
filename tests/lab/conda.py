"""Programs from conda-forge. The rattler library installs them, so the machine needs no conda client."""

import asyncio
import os
from pathlib import Path

import rattler
import yaml

from tests.lab.host import LabError, cache_folder, cached

CHANNEL = "conda-forge"


def install(*packages) -> Path:
    """The `bin` folder of an environment that holds these packages, such as `python=3.8`."""

    def build(folder):
        try:
            asyncio.run(_install(packages, folder / "env"))
        except Exception as error:  # rattler's errors have no common base
            raise LabError(f"cannot install {', '.join(packages)} from {CHANNEL}: {error}") from None

    return cached("conda", packages, build, f"Installing {', '.join(packages)} from {CHANNEL}") / "env/bin"


def settings() -> tuple[str, rattler.Config]:
    """The channel's address and the network's settings. rattler reads the proxy variables, but not conda's files."""
    found = {}
    for name in ("/etc/conda/.condarc", "~/.config/conda/.condarc", "~/.condarc", "~/.mambarc", os.getenv("CONDARC")):
        if name and (file := Path(name).expanduser()).is_file():
            found |= yaml.safe_load(file.read_text()) or {}
    alias = os.getenv("CONDA_CHANNEL_ALIAS") or found.get("channel_alias")
    mirror = (found.get("custom_channels") or {}).get(CHANNEL) or alias
    config = rattler.Config.from_toml('tls-root-certs = "system"')
    for scheme, proxy in (found.get("proxy_servers") or {}).items():
        if scheme in ("http", "https"):
            config.set(f"proxy-config.{scheme}", proxy)
    return f"{mirror.rstrip('/')}/{CHANNEL}" if mirror else CHANNEL, config


async def _install(packages, prefix):
    channel, config = settings()
    client, cache = rattler.Client.from_config(config), cache_folder() / "rattler"
    gateway = rattler.Gateway(cache / "index", client=client)
    records = await rattler.solve([channel], packages, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache / "packages", show_progress=False, client=client)
