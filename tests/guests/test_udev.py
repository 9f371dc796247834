from tests.guests.direct import modules
from tests.guests.test_in_use import namesake
from tests.lab import drivers

# As the rule for a device's alias does, these have udevd load a module with its own libkmod.
RULES = """SUBSYSTEM=="mem", KERNEL=="null", RUN{builtin}+="kmod load rtnl-link-dummy"
SUBSYSTEM=="mem", KERNEL=="null", RUN{builtin}+="kmod load rtnl-link-veth"
"""
UEVENT = "udevadm trigger --settle /sys/class/mem/null"


def test_a_uevent_and_modprobe_lead_to_our_build_despite_a_softdep(guest, controller):
    guest.run(f"echo '{RULES}' > /etc/udev/rules.d/90-lab.rules")
    guest.run(
        "mkdir -p /etc/modprobe.d; printf 'softdep dummy pre: loop\\noptions dummy val=9\\n' > /etc/modprobe.d/a.conf"
    )
    guest.run(f"systemctl restart systemd-udevd; {UEVENT}")
    assert {"dummy", "veth"} <= modules(guest)

    warnings = controller.succeed(namesake("dummy", replaces=["veth"])).warnings
    assert any("`options dummy` in /etc/modprobe.d/a.conf is not applied" in line for line in warnings)
    guest.run(f"rmmod dummy; {UEVENT}")
    assert guest.build_id("dummy") == drivers.build_id("dummy", "6.1", "dummy") and "veth" not in modules(guest)
    val = "cat /sys/module/dummy/parameters/val"
    assert guest.run(f"{val}; rmmod dummy; modprobe dummy val=5; {val}").stdout == "0\n5\n"

    controller.succeed({"name": "rd", "parameters": {"rd_nr": 2}})
    assert guest.run("cat /sys/module/brd/parameters/rd_nr").stdout == "2\n"
