"""What the node is reached by, or runs from, is followed to its NIC also where sysfs has no link."""

import json

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.node import Result

from tests.unit.module_utils.checks.test_in_use import PCI, link, machine, refusal, route_by_default  # noqa: F401

OTHER = "/sys/devices/pci0000:00/0000:00:04.0"


@pytest.fixture
def network(machine):  # noqa: F811
    """Adds eth1, which another driver drives. Gives a function that adds a virtual interface."""
    link(machine, "/sys/class/net/eth1", f"{OTHER}/net/eth1")
    machine.write(f"{OTHER}/net/eth1/flags", "0x1003\n")
    links = []

    def add(name, kind, lowers=(), **data):
        link(machine, f"/sys/class/net/{name}", f"/sys/devices/virtual/net/{name}")
        links.append({"ifname": name, "linkinfo": {"info_kind": kind, "info_data": data}})
        for lower in lowers:
            link(machine, f"/sys/class/net/{name}/lower_{lower}", f"/sys/class/net/{lower}")

    def ip(*arguments):
        routes = {"192.0.2.1": "vlan5", "192.0.2.2": "eth1"}
        if arguments[:2] == ("route", "get"):
            return Result(0, f"{arguments[2]} dev {routes[arguments[2]]}")
        return Result(0, json.dumps(links) if "link" in arguments else "")

    machine.add_program("ip", ip)
    return add


def swaps(rig):
    return not rig.apply(rig.nic("v2")).failed


@pytest.mark.parametrize(("uplink", "vital"), [("eth0", True), ("bond0", True), ("eth1", False)])
def test_an_open_vswitch_bridge_is_followed_to_its_uplink(rig, network, uplink, vital):
    network("br-ex", "openvswitch")
    network("pod", "veth")
    network("ovs-system", "openvswitch", [uplink, "pod"])
    route_by_default(rig.machine, "br-ex")
    assert "it carries the default route, through eth0" in refusal(rig) if vital else swaps(rig)


def test_only_ovs_vsctl_can_tell_that_an_overlay_is_on_another_bridge(rig, network):
    network("br-ex", "openvswitch")
    network("genev_sys_6081", "geneve")
    network("ovs-system", "openvswitch", ["eth1", "genev_sys_6081"])
    route_by_default(rig.machine, "br-ex")
    assert "assumed, since br-ex cannot be followed" in refusal(rig)
    answers = {"iface-to-br": Result(1, "no interface"), "list-ifaces": Result(0, "eth1\npatch-br-ex-to-br-int\n")}
    rig.machine.add_program("ovs-vsctl", lambda _timeout, verb, _name: answers[verb])
    assert swaps(rig)


@pytest.mark.parametrize(("remote", "vital"), [("192.0.2.1", True), ("192.0.2.2", False)])
def test_a_tunnel_is_followed_to_its_underlay(rig, network, remote, vital):
    network("gre1", "gre", remote=remote)
    route_by_default(rig.machine, "gre1")
    assert "it carries the default route, through eth0" in refusal(rig) if vital else swaps(rig)


@pytest.mark.parametrize("kind", ["wireguard", "tun", "ppp"])
def test_every_nic_that_is_up_carries_what_cannot_be_followed(rig, network, kind):
    network("vpn0", kind)
    route_by_default(rig.machine, "vpn0")
    assert "the default route (assumed, since vpn0 cannot be followed to its hardware), through eth0" in refusal(rig)
    rig.machine.write(f"{PCI}/net/eth0/flags", "0x1002\n")
    assert swaps(rig)


def test_a_bridges_virtual_machines_do_not_make_other_nics_vital(rig, network):
    network("vnet0", "tun")
    network("br1", "bridge", ["eth1", "vnet0"])
    route_by_default(rig.machine, "br1")
    assert swaps(rig)


def nfs(machine, server):  # noqa: F811
    return f"0:30 / / rw - nfs4 server:/export rw,vers=4.2,clientaddr=192.0.2.2,addr={server}"


def iscsi(machine, server):  # noqa: F811
    link(machine, "/sys/dev/block/8:16", "/sys/devices/platform/host2/session7/target2:0:0/2:0:0:1/block/sdb")
    machine.write("/sys/class/iscsi_connection/connection7:0/address", f"{server}\n")
    return "8:16 / / rw - xfs /dev/sdb rw"


def nvme_over_tcp(machine, server):  # noqa: F811
    controller, subsystem = "/sys/devices/virtual/nvme-fabrics/ctl/nvme1", "/sys/devices/virtual/nvme-subsystem/s0"
    machine.write(f"{controller}/transport", "tcp\n")
    machine.write(f"{controller}/address", f"traddr={server},trsvcid=4420,host_traddr=192.0.2.2\n")
    link(machine, f"{subsystem}/nvme1", controller)
    link(machine, "/sys/dev/block/259:0", f"{subsystem}/nvme1n1")
    return "259:0 / / rw - xfs /dev/nvme1n1 rw"


@pytest.mark.parametrize("root", [nfs, iscsi, nvme_over_tcp])
@pytest.mark.parametrize(("server", "vital"), [("192.0.2.1", True), ("192.0.2.2", False), ("a-name", True)])
def test_the_nic_under_a_network_root_is_as_vital_as_a_disk(rig, network, root, server, vital):
    rig.machine.write("/proc/self/mountinfo", f"1 0 {root(rig.machine, server)}\n")
    if vital:
        assert "it carries the root disk (/)" in refusal(rig)
        assert "root disk" in rig.apply(rig.nic("v2", activate="detached")).message
    else:
        assert swaps(rig)


def test_a_network_plugins_own_default_route_to_a_local_proxy_is_no_lifeline(rig, network):
    network("cilium_host", "veth")
    route_by_default(rig.machine, "eth1")
    ip = rig.machine.programs["ip"]
    listing = Result(0, "default via 10.0.0.1 dev cilium_host table 2005")
    rig.machine.programs["ip"] = lambda *words: listing if "default" in words else ip(*words)
    assert swaps(rig)
