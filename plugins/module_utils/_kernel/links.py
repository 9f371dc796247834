"""Network interfaces, and the way from a virtual one down to the NICs that carry its traffic."""

from __future__ import annotations

import functools
import json
import re
from typing import Any

from .node import Node

_UP = 1
_OVS_DATAPATH = "ovs-system"
# As a port of a bridge, these lead to a container or a virtual machine on this node, and not to a NIC.
_LOCAL_KINDS = {"veth", "tun", "dummy", "netkit", "openvswitch"}


class Links:
    def __init__(self, node: Node) -> None:
        self.node = node

    @functools.cached_property
    def up(self) -> list[str]:
        names = self.node.names_in("/sys/class/net")
        return [name for name in names if int(self.node.read(f"/sys/class/net/{name}/flags") or "0", 16) & _UP]

    def kinds(self, interface: str) -> set[str]:
        """sysfs does not give the kind of a macvlan or a veth, among others."""
        kinds = re.findall(r"^DEVTYPE=(.+)$", self.node.read(f"/sys/class/net/{interface}/uevent"), re.M)
        return {*kinds, self._details.get(interface, {}).get("info_kind", "")} - {""}

    def lowers(self, interface: str) -> list[str]:
        """What sysfs shows directly below a bond, a VLAN or a bridge."""
        entries = self.node.names_in(f"/sys/class/net/{interface}")
        return [entry[len("lower_") :] for entry in entries if entry.startswith("lower_")]

    def nics_up(self) -> set[str]:
        return set(filter(self._is_nic, self.up))

    def nics_below(self, interface: str) -> set[str] | None:
        """None if the interface cannot be followed to hardware."""
        return self._follow(interface, frozenset()) or None

    def _follow(self, interface: str, above: frozenset[str]) -> set[str] | None:
        if self._is_nic(interface):
            return {interface}
        if interface in above:
            return None
        kinds, below = self.kinds(interface), self.lowers(interface)
        if not below and "openvswitch" in kinds:
            below = self._ovs_ports(interface)
        elif not below and kinds - _LOCAL_KINDS - {"bridge", "bond"}:
            below = self._underlay(interface)
            if not below:
                return None
        nics: set[str] = set()
        for lower in below:
            found = self._follow(lower, above | {interface})
            if found is None:
                return None
            nics |= found
        return nics

    def _is_nic(self, interface: str) -> bool:
        folder = self.node.real(f"/sys/class/net/{interface}")
        return folder.startswith("/sys/devices/") and not folder.startswith("/sys/devices/virtual/")

    def _ovs_ports(self, interface: str) -> list[str]:
        """The kernel links the ports of all bridges below one datapath. Only ovs-vsctl can tell the bridges apart."""
        ask = functools.partial(self.node.ask, "ovs-vsctl", "--timeout=5")
        bridge = ask("iface-to-br", interface).strip() or interface
        ports = ask("list-ifaces", bridge).split() or self.lowers(_OVS_DATAPATH)
        return [port for port in ports if "openvswitch" not in self.kinds(port)]

    def _underlay(self, tunnel: str) -> list[str]:
        from .routes import interfaces_to  # slow to import, and a boot seldom needs it

        data = self._details.get(tunnel, {}).get("info_data", {})
        return interfaces_to(self.node, data.get("remote") or data.get("remote6") or "")

    @functools.cached_property
    def _details(self) -> dict[str, dict[str, Any]]:
        try:
            links = json.loads(self.node.ask("ip", "-details", "-json", "link", "show"))
        except ValueError:
            return {}
        return {link["ifname"]: link.get("linkinfo", {}) for link in links}
