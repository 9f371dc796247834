"""The accelerator families, as data. Another vendor's device is one more entry."""

from __future__ import annotations

from typing import NamedTuple

FEATURE_PREFIX = "intel.feature.node.kubernetes.io/"
INTEL = "8086"


class Need(NamedTuple):
    """Any one of the modules."""

    modules: tuple[str, ...]
    built_in: bool = False  # also counts when it is built into the kernel


class HardwareFamily(NamedTuple):
    label: str
    vendor: str = INTEL
    classes: tuple[str, ...] = ()  # of PCI; empty means any
    ids: tuple[str, ...] = ()  # of PCI; empty means all of those classes
    usb: tuple[str, ...] = ()  # vendor:product
    needs: tuple[Need, ...] = ()
    driver: str = ""  # the PCI driver that preparation works through
    queue_device: str = ""  # what idxd calls such a device, before its number


QAT_DEFAULT_IDS = ("37c8", "4940", "4942", "4944", "4946", "4948")

FAMILIES = {
    "gpu": HardwareFamily(FEATURE_PREFIX + "gpu", classes=("0300", "0380"), needs=(Need(("i915", "xe"), True),)),
    "qat": HardwareFamily(
        FEATURE_PREFIX + "qat",
        classes=("0b40",),
        ids=QAT_DEFAULT_IDS,
        needs=(Need(("intel_qat",)), Need(("vfio_pci",), True)),
    ),
    "sgx": HardwareFamily(FEATURE_PREFIX + "sgx"),
    "dsa": HardwareFamily(
        FEATURE_PREFIX + "dsa",
        classes=("0880",),
        ids=("0b25", "11fb", "1212"),
        needs=(Need(("idxd",)),),
        driver="idxd",
        queue_device="dsa",
    ),
    "iaa": HardwareFamily(
        FEATURE_PREFIX + "iaa",
        classes=("0880",),
        ids=("0cfe", "1216"),
        needs=(Need(("idxd",)),),
        driver="idxd",
        queue_device="iax",
    ),
    "dlb": HardwareFamily(
        FEATURE_PREFIX + "dlb", classes=("0b40",), ids=("2710",), needs=(Need(("dlb2",)),), driver="dlb2"
    ),
    "fpga": HardwareFamily(
        FEATURE_PREFIX + "fpga-arria10", classes=("1200",), ids=("09c4",), needs=(Need(("dfl_pci", "intel_fpga_pci")),)
    ),
    "npu": HardwareFamily(
        FEATURE_PREFIX + "npu",
        classes=("1200",),
        ids=("7e4c", "643e", "ad1d", "7d1d", "b03e", "fd3e", "d71d"),
        needs=(Need(("intel_vpu",), True),),
    ),
    "vpu": HardwareFamily(FEATURE_PREFIX + "vpu", ids=("6240", "4fc0", "4fc1"), usb=("03e7:2485", "03e7:f63b")),
}


class QatGeneration(NamedTuple):
    module: str  # of the PF
    ids: tuple[str, ...]  # of the PF
    configurable: bool = False  # its services are chosen through sysfs


# By the VFs' kernel driver, as a QatDevicePlugin's kernelVfDrivers names it.
QAT_GENERATIONS = {
    "dh895xccvf": QatGeneration("qat_dh895xcc", ("0434", "0435")),
    "c3xxxvf": QatGeneration("qat_c3xxx", ("19e2",)),
    "c6xxvf": QatGeneration("qat_c62x", ("37c8",)),
    "d15xxvf": QatGeneration("qat_d15xx", ("6f54",)),
    "c4xxxvf": QatGeneration("qat_c4xxx", ("18a0",)),
    "4xxxvf": QatGeneration("qat_4xxx", ("4940", "4942", "4944"), True),
    "420xxvf": QatGeneration("qat_420xx", ("4946",), True),
    "6xxxvf": QatGeneration("qat_6xxx", ("4948",), True),
}
QAT_PFS = {f"{INTEL}:{device}": generation for generation in QAT_GENERATIONS.values() for device in generation.ids}
QAT_SERVICES = (
    *("sym", "asym", "dc", "dcc", "decomp"),
    *("sym;asym", "asym;sym", "sym;dc", "asym;dc", "asym;sym;dc", "asym;sym;decomp"),
)

DLB_RESOURCES = {
    "atomic_inflights": 2048,
    "dir_credits": 2048,
    "dir_ports": 8,
    "hist_list_entries": 2048,
    "ldb_credits": 8192,
    "ldb_ports": 4,
    "ldb_queues": 32,
    "sched_domains": 32,
    "sn0_slots": 2,
    "sn1_slots": 2,
}


class GpuSeries(NamedTuple):
    pci_class: str
    products: dict[str, str]  # by device ID; empty for one with no name of its own


def _unnamed(*ranges: tuple[int, int]) -> dict[str, str]:
    return {f"{device:04x}": "" for first, last in ranges for device in range(first, last + 1)}


GPU_SERIES = {
    "Max_Series": GpuSeries(
        "0380", {"0bda": "Max_1100", "0bd5": "Max_1550", **dict.fromkeys(("0bd0", "0bd6", "0bd7", "0bd9", "0bdb"), "")}
    ),
    "Flex_Series": GpuSeries("0380", {"56c0": "Flex_170", "56c1": "Flex_140"}),
    "A_Series": GpuSeries("0300", _unnamed((0x5690, 0x5697), (0x56A0, 0x56A6), (0x56B0, 0x56B3), (0x56BA, 0x56BD))),
}
