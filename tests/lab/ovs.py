"""Open vSwitch in a guest, with the guest's address on a bridge, as on a node of OVN-Kubernetes."""

import tempfile
from pathlib import Path

from tests.lab import kubelet
from tests.lab.host import cached, call

_PACKAGES = (
    *("openvswitch-switch", "openvswitch-common", "libunbound8", "libevent-2.1-7", "libnuma1", "libunwind8"),
    *("libbpf1", "libxdp1", "libatomic1"),
)
_HOME = "/srv/ovs"
_BRIDGE = f"""
export LD_LIBRARY_PATH={_HOME}/usr/lib/x86_64-linux-gnu
printf '#!/bin/sh\\nLD_LIBRARY_PATH=%s exec {_HOME}/usr/bin/ovs-vsctl "$@"\\n' $LD_LIBRARY_PATH > /usr/bin/ovs-vsctl
chmod +x /usr/bin/ovs-vsctl
mkdir -p /run/openvswitch
modprobe openvswitch
{_HOME}/usr/bin/ovsdb-tool create /tmp/ovs.db {_HOME}/usr/share/openvswitch/vswitch.ovsschema
{_HOME}/usr/sbin/ovsdb-server --detach --remote=punix:/run/openvswitch/db.sock /tmp/ovs.db
{_HOME}/usr/lib/openvswitch-switch/ovs-vswitchd --detach
systemctl mask --now systemd-networkd.socket systemd-networkd.service
ovs-vsctl add-br br-ex -- set bridge br-ex other-config:hwaddr=$(cat /sys/class/net/eth0/address) -- add-port br-ex eth0
ip -batch - <<END
address flush dev eth0
link set br-ex up
address add 10.0.2.15/24 dev br-ex
route replace default via 10.0.2.2 dev br-ex
END
"""


def software() -> Path:
    def build(folder):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            call("tar", "-C", kubelet.unpack(Path(scratch), _PACKAGES), "-cf", folder / "ovs.tar", "usr")

    return cached("ovs", _PACKAGES, build, "Downloading Open vSwitch") / "ovs.tar"


def move_address_to_a_bridge(guest):
    """The guest must have the module openvswitch."""
    guest.put(software(), f"{_HOME}/ovs.tar")
    guest.run(f"tar -C {_HOME} -xf {_HOME}/ovs.tar")
    guest.run(["sh", "-ec", f"exec > /tmp/ovs.log 2>&1\n{_BRIDGE}"], check=False)
    assert "dev br-ex" in guest.run("ip route show default").stdout, guest.run("cat /tmp/ovs.log").stdout
