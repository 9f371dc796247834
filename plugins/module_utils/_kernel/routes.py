"""The interfaces by which the node is reached."""

from __future__ import annotations

import ipaddress
import os
import re
import sys

from .links import Links
from .node import Node

_ROUTE_REJECTS = 0x200


def lifelines(node: Node) -> dict[str, str]:
    """What each vital interface carries, and each NIC below one."""
    links = Links(node)
    found = {interface: "the default route" for network, interface in _routes(node) if network.prefixlen == 0}
    # /proc shows only the main table, and one leg of a multipath route.
    for family in ("-4", "-6"):
        listing = node.ask("ip", family, "route", "show", "default", "table", "all")
        # A network plugin's own table may lead to a proxy on this node, by a veth.
        interfaces = (name for name in re.findall(r"\bdev (\S+)", listing) if "veth" not in links.kinds(name))
        found.update(dict.fromkeys(interfaces, "the default route"))
    for peer, local in _ssh_connections(node):
        found.update(dict.fromkeys(interfaces_to(node, peer, local), "the SSH connection"))
    found.pop("lo", None)
    followed = {interface: links.nics_below(interface) for interface in found}
    for interface, nics in sorted(followed.items(), key=lambda pair: pair[1] is None):
        doubt = "" if nics else f" (assumed, since {interface} cannot be followed to its hardware)"
        for nic in sorted(nics or links.nics_up()):
            found.setdefault(nic, found[interface] + doubt)
    return found


def interfaces_to(node: Node, peer: str, local: str = "") -> list[str]:
    """The interfaces by which an address is reached; none if that cannot be known."""
    if not _is_address(peer):
        return []
    peer = peer.partition("%")[0]
    interfaces = re.findall(r"\bdev (\S+)", node.ask("ip", "route", "get", peer, *(("from", local) if local else ())))
    matching = [] if interfaces else [route for route in _routes(node) if ipaddress.ip_address(peer) in route[0]]
    longest = max((network.prefixlen for network, __ in matching), default=0)
    return interfaces or [interface for network, interface in matching if network.prefixlen == longest]


def _routes(node: Node) -> list[tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, str]]:
    routes: list[tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, str]] = []
    for row in (line.split() for line in node.read("/proc/net/route").splitlines()[1:]):
        if not int(row[3], 16) & _ROUTE_REJECTS:
            address = int(row[1], 16).to_bytes(4, sys.byteorder)
            routes.append((ipaddress.IPv4Network((address, bin(int(row[7], 16)).count("1")), strict=False), row[0]))
    for row in (line.split() for line in node.read("/proc/net/ipv6_route").splitlines()):
        if len(row) > 9 and not int(row[8], 16) & _ROUTE_REJECTS:
            routes.append((ipaddress.IPv6Network((int(row[0], 16), int(row[1], 16)), strict=False), row[9]))
    return routes


def _ssh_connections(node: Node) -> set[tuple[str, str]]:
    """Peer and local address. sudo drops SSH_CONNECTION, so it is looked for in our ancestors."""
    found = set()
    process = str(os.getpid())
    for __ in range(64):
        match = re.search(r"(?:^|\0)SSH_CONNECTION=(\S+) \d+ (\S+)", node.read(f"/proc/{process}/environ"))
        if match and all(_is_address(address) for address in match.groups()):
            found.add((match.group(1).partition("%")[0], match.group(2).partition("%")[0]))
        parent = re.search(r"^PPid:\s*([1-9]\d*)", node.read(f"/proc/{process}/status"), re.M)
        if parent is None:
            break
        process = parent.group(1)
    return found


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        return False
    return True
