"""Runs on a guest, and prints as JSON the times of the boot unit, of its parts, and of the bare commands."""

import json
import subprocess
import sys
import time


def timed(line):
    began = time.monotonic()
    subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def main(runs, unload, load):
    unit = subprocess.check_output("systemctl cat baremetal-kmod", shell=True, text=True)
    command = next(line.partition("=")[2] for line in unit.splitlines() if line.startswith("ExecStart="))
    fresh = f"{unload}; rm -rf /run/baremetal-kmod* /run/modprobe.d/baremetal-kmod*"
    times = {"python": [], "insmods": [], "imports": [], "unit": []}
    for _ in range(int(runs)):
        times["python"].append(timed("exec python3 -c pass"))
        times["imports"].append(timed(f"{command.rpartition(' ')[0]} 2> /dev/null || true"))
        timed(fresh)
        times["insmods"].append(timed(load))
        timed(fresh)
        times["unit"].append(timed(f"exec {command}"))
    timed(f"{command.rpartition(' ')[0]} check")
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
