from tests.guests.direct import device, nic
from tests.lab import drivers


def namesake(variant, **fields):
    return {"name": variant.partition("-")[0], "path": str(drivers.tree(variant, "6.1")), **fields}


def test_holders_are_named_and_nothing_changes(guest, controller):
    controller.succeed(nic("v1"))
    pid = guest.run("sleep 600 < /dev/lab_nic > /dev/null 2>&1 & echo $!").stdout.strip()
    guest.put(next(drivers.tree("v1", "6.1").rglob("lab_aux.ko")), "/tmp/lab_aux.ko")
    guest.run("insmod /tmp/lab_aux.ko; modprobe overlay; mkdir -p /tmp/a /tmp/b /mnt/o")
    guest.run("mount -t overlay -o lowerdir=/tmp/a:/tmp/b none /mnt/o")
    guest.run("modprobe e1000; modprobe bonding; ip link add bond9 type bond; ip link add v5 link bond9 type vlan id 5")
    guest.run("ip link add d0 type dummy; ip link set d0 master bond9; ip link set bond9 up; ip link set v5 up")
    guest.run("ip addr add 192.0.2.1/24 dev v5; ip route add default via 192.0.2.2 metric 9000")
    replacing = {"veth": "overlay", "tun": "bonding", "loop": "virtio_blk", "brd": "virtio_net"}
    outcome = controller.apply(nic("v2"), *({"name": name, "replaces": [other]} for name, other in replacing.items()))
    messages = [driver.message for driver in outcome.drivers]
    assert f"held by pid {pid} (sleep, /dev/lab_nic)" in messages[0]
    assert "held by the mount /mnt/o" in messages[1]
    assert "it carries the default route, through v5" in messages[2]
    assert "it carries the root disk (/)" in messages[3]
    assert "it carries the SSH connection, through eth0" in messages[4]
    guest.run(f"kill {pid}")
    assert "cannot unload lab_core: held by lab_aux (module)" in controller.apply(nic("v2")).message
    assert device(guest).startswith("build=v1") and not outcome.changed


def test_the_nodes_own_nic_is_refused_then_swapped_detached_and_a_swap_that_loses_the_link_undoes_itself(guest, play):
    assert "it carries the SSH connection" in play("apply", namesake("virtio_net")).errors
    daemon = ["sh", "-c", "sleep 9999 & echo $! > /run/daemon.pid"]
    swapped = play("apply", namesake("virtio_net", activate="detached", post_load=daemon))
    assert swapped.rc == 0, swapped.errors
    assert guest.run("cat /proc/$(cat /run/daemon.pid)/comm").stdout == "sleep\n"
    assert guest.build_id("virtio_net") == drivers.build_id("virtio_net", "6.1", "virtio_net")
    dead = play("apply", namesake("virtio_net-dead", activate="detached"), reconnect_timeout=15)
    assert "did not reconnect within 15 s of the swap. The change was rolled back." in dead.errors
    assert guest.build_id("virtio_net") == drivers.build_id("virtio_net", "6.1", "virtio_net")
