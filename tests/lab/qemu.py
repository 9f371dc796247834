"""The virtual machine under every guest: its hardware, its accelerator, and saving it while it runs."""

import functools
import json
import os
import socket
import subprocess
import tempfile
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


class Monitor:
    """A QMP link to the QEMU that is started with `options`."""

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._listener = socket.create_server(f"{self._folder.name}/qmp", family=socket.AF_UNIX)
        self._listener.settimeout(60)
        self._link = None
        self.options = ["-qmp", f"unix:{self._folder.name}/qmp"]
        return self

    def __exit__(self, *_):
        if self._link:
            self._replies.close()
            self._link.close()
        self._listener.close()
        self._folder.cleanup()

    def save_memory(self, file):
        """Write the running machine to `file`. Its disk is left flushed, and it runs no further."""
        self._execute("migrate-set-parameters", **{"max-bandwidth": 1 << 34})
        with file.open("wb") as target:
            self._execute("getfd", [target.fileno()], fdname="memory")
        self._execute("migrate", uri="fd:memory")
        wait_until(lambda: self._execute("query-migrate")["status"] in ("completed", "failed"), 120, "a guest's memory")
        if (report := self._execute("query-migrate"))["status"] == "failed":
            raise LabError(f"QEMU could not save a guest: {report.get('error-desc')}")

    def load_memory(self, file):
        """Wake a machine that was started with `-incoming defer`."""
        with file.open("rb") as source:
            self._execute("getfd", [source.fileno()], fdname="memory")
        self._execute("migrate-incoming", uri="fd:memory")
        wait_until(lambda: self._execute("query-status")["running"], 120, "a saved guest to wake")

    def _execute(self, name, descriptors=(), **arguments):
        if not self._link:
            self._link = self._listener.accept()[0]
            self._replies = self._link.makefile()
            self._execute("qmp_capabilities")
        socket.send_fds(self._link, [json.dumps({"execute": name, "arguments": arguments}).encode()], descriptors)
        for reply in map(json.loads, self._replies):
            if "error" in reply:
                raise LabError(f"QEMU refused {name}: {reply['error']['desc']}")
            if "return" in reply:
                return reply["return"]
        raise LabError(f"QEMU ended during {name}")
