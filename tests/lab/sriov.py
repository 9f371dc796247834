"""A guest with an IOMMU, an NVMe controller that has four VFs, and a spare NIC."""

from tests.lab import debian, drivers
from tests.lab.guest import Guest

IDENTITY = "1b36:0010"
PF, NIC = "0000:01:00.0", "0000:00:11.0"
_HARDWARE = (
    "intel-iommu,intremap=on",
    "pcie-root-port,id=slot1,slot=1,addr=0x10",
    "nvme-subsys,id=disks",
    "nvme,bus=slot1,serial=lab,subsys=disks,sriov_max_vfs=4,sriov_vq_flexible=8,sriov_vi_flexible=4,"
    "max_ioqpairs=10,msix_qsize=6",
    "e1000,addr=0x11,romfile=",
)


class SriovGuest(Guest):
    """It has to boot, since a saved guest has other hardware."""

    def _command(self, vmlinuz, initrd, cmdline):
        devices = [word for device in _HARDWARE for word in ("-device", device)]
        common = super()._command(vmlinuz, initrd, f"intel_iommu=on modprobe.blacklist=e1000 {cmdline}")
        return [*common, "-machine", "kernel-irqchip=split", *devices]

    def nvme_tree(self):
        """The in-tree nvme under another build ID, laid out like a driver image."""
        file = self.folder / f"nvme/opt/lib/modules/{self.kernel}/nvme.ko"
        file.parent.mkdir(parents=True)
        file.write_bytes(drivers._rebranded(debian.kernel(self.kernel), "nvme"))
        return str(self.folder / "nvme")

    def vf_drivers(self):
        listing = f'for vf in /sys/bus/pci/devices/{PF}/virtfn*; do [ ! -e $vf ] || echo "$(readlink $vf/driver)"; done'
        return [line.rpartition("/")[2] for line in self.run(listing).stdout.splitlines()]
