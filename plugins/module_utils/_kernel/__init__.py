"""The running kernel: module files, sysfs, the network, and kmod's programs."""
