from tests.guests.test_in_use import namesake
from tests.lab import drivers, ovs


def test_the_nic_below_a_tunnel_or_an_open_vswitch_bridge_is_refused(guest, controller):
    guest.install_modules("openvswitch", "ipip", "wireguard")
    before, dead = guest.build_id("virtio_net"), namesake("virtio_net-dead")
    ovs.move_address_to_a_bridge(guest)
    refusal = "cannot unload virtio_net: it carries the SSH connection, through eth0"
    assert refusal in controller.apply(dead).message
    guest.run("rm /usr/bin/ovs-vsctl")
    assert refusal in controller.apply(dead).message
    assert guest.build_id("virtio_net") == before != drivers.build_id("virtio_net-dead", "6.1", "virtio_net")

    follow = (
        "from module_utils._kernel import links, node; print(*map(links.Links(node.Node()).nics_below, ['t0', 'wg0']))"
    )
    guest.run("ip link add t0 type ipip remote 10.0.2.9; ip link add wg0 type wireguard")
    assert guest.run(f'cd /srv/direct && python3 -c "{follow}"').stdout == "{'eth0'} None\n"
