"""Finds a kernel's initramfs, and the tool that makes it."""

from typing import Optional

from .node import Node

_IMAGE_NAMES = ("initrd.img-{}", "initramfs-{}.img", "initrd-{}")
# raspi-firmware, flash-kernel and systemd-boot copy the image to where it is really booted from with these hooks.
POST_UPDATE = "/etc/initramfs/post-update.d"


def find_tool(node: Node) -> str:
    """A dracut host may have mkinitramfs too. It is the node's tool only if update-initramfs calls it."""
    updater = node.find_program("update-initramfs")
    calls_it = updater and "mkinitramfs" in node.read(updater[len(node.root) :])
    tools = ("mkinitramfs", "dracut") if calls_it else ("dracut", "mkinitramfs")
    return next((tool for tool in tools if node.find_program(tool)), "")


def find_image(node: Node, kernel: str) -> Optional[str]:
    paths = (f"/boot/{name.format(kernel)}" for name in _IMAGE_NAMES)
    return next((node.real(path) for path in paths if node.exists(path)), None)
