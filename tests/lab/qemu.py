"""The virtual machine under every guest: its hardware, its accelerator, and saving it while it runs."""

import functools
import json
import os
import socket
import subprocess
from pathlib import Path

from tests.lab import debian
from tests.lab.host import LabError, cached, call, wait_until

PROGRAM = "qemu-system-x86_64"
# panic=1 brings a crashed guest back, as a watchdog would. The options after it save time under emulation.
CMDLINE = (
    "root=/dev/vda rootfstype=ext4 ro console=ttyS0 loglevel=5 net.ifnames=0 panic=1 "
    "mitigations=off cryptomgr.notests no_timer_check tsc=reliable init_on_alloc=0 audit=0 fsck.mode=skip"
)


@functools.cache
def accelerator() -> str:
    if chosen := os.environ.get("KMOD_LAB_ACCEL"):
        if chosen not in ("kvm", "tcg"):
            raise LabError(f"KMOD_LAB_ACCEL is {chosen!r}; it must be kvm or tcg")
        return chosen
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    return (cached("accelerator", host_identity(), _probe_kvm) / "name").read_text()


def host_identity():
    """What a saved machine, or a verdict on KVM, depends on."""
    cpu = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    return [call(PROGRAM, "--version"), os.uname().release, *(line for line in cpu if line.startswith("flags"))]


def _probe_kvm(folder):
    """Some nested hosts offer /dev/kvm and then hang or crawl, so a kernel must get as far as missing its root."""
    boot = ["-kernel", debian.kernel("6.1").vmlinuz, "-append", "console=ttyS0 panic=-1 quiet", "-no-reboot"]
    try:
        works = "Unable to mount root" in call(*_machine("kvm"), *boot, "-serial", "stdio", timeout=6)
    except (LabError, subprocess.TimeoutExpired):
        works = False
    (folder / "name").write_text("kvm" if works else "tcg")


def _machine(accel):
    cpu = "host" if accel == "kvm" else "qemu64"
    return [PROGRAM, "-nodefaults", "-display", "none", "-machine", "q35,sata=off,smbus=off", "-m", 768,
            "-accel", accel, "-cpu", cpu]  # fmt: skip


def command(disk, vmlinuz, initrd, cmdline, console, ssh_port):
    def quoted(path):
        return str(path).replace(",", ",,")

    options = [
        ("-kernel", vmlinuz),
        ("-initrd", initrd),
        ("-append", f"{CMDLINE} {cmdline}".strip()),
        # Without flushes QEMU would keep qcow2 metadata in memory, and a power cut would lose synced data.
        ("-drive", f"file={quoted(disk)},format=qcow2,if=none,id=root,cache=writeback"),
        ("-device", "virtio-blk-pci,drive=root"),
        ("-netdev", f"user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{ssh_port}-:22"),
        ("-device", "virtio-net-pci,netdev=net,romfile="),
        ("-device", "virtio-rng-pci"),
        ("-chardev", f"file,id=console,path={quoted(console)},append=on"),
        ("-serial", "chardev:console"),
    ]
    return [*_machine(accelerator()), *(word for option in options for word in option)]


def save_memory(monitor, file):
    """Write a running machine to `file`, for `-incoming`. Its disk is left flushed, and it runs no further."""
    with socket.socket(socket.AF_UNIX) as link, file.open("wb") as target:
        link.connect(str(monitor))
        replies = link.makefile()

        def execute(name, descriptors=(), **arguments):
            socket.send_fds(link, [json.dumps({"execute": name, "arguments": arguments}).encode()], descriptors)
            for reply in map(json.loads, replies):
                if "error" in reply:
                    raise LabError(f"QEMU refused {name}: {reply['error']['desc']}")
                if "return" in reply:
                    return reply["return"]
            raise LabError(f"QEMU ended during {name}")

        execute("qmp_capabilities")
        execute("migrate-set-parameters", **{"max-bandwidth": 1 << 34})
        execute("getfd", [target.fileno()], fdname="memory")
        execute("migrate", uri="fd:memory")
        wait_until(lambda: execute("query-migrate")["status"] in ("completed", "failed"), 120, "QEMU to save a guest")
        if (report := execute("query-migrate"))["status"] == "failed":
            raise LabError(f"QEMU could not save a guest: {report.get('error-desc')}")
