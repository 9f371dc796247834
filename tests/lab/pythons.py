"""Other Pythons than the one that runs the tests, and other releases of Ansible, kept in the lab's cache."""

import functools
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab import conda
from tests.lab.host import cache_folder, cached, call

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


@functools.cache
def python(version) -> Path:
    """From PATH, or else from conda-forge."""
    found = shutil.which(f"python{version}")
    # A version manager's shim is on PATH even when it leads nowhere.
    if found and not subprocess.run([found, "-c", "import ensurepip"], capture_output=True).returncode:
        return Path(call(found, "-c", "import sys; print(sys.executable)").strip())
    return conda.install(f"python={version}") / "python"


def venv(interpreter, *requirements) -> Path:
    """The `bin` folder of a virtual environment that holds nothing but these."""

    interpreter = Path(interpreter).resolve()

    def install(folder):
        # pip takes half a minute for the kubernetes library alone.
        uv = (sys.executable, "-m", "uv", "--cache-dir", cache_folder() / "uv", "--no-python-downloads")
        call(*uv, "venv", "--no-project", "--python", interpreter, folder)
        call(*uv, "pip", "install", "--python", folder / "bin/python", *requirements)

    return cached("venv", [str(interpreter), *requirements], install, f"Installing {requirements[0]}") / "bin"


@functools.cache
def newest(package) -> str:
    """A requirement for its latest release, whichever Python that needs."""
    listed = call(*PIP, "index", "versions", "--ignore-requires-python", package)
    return f"{package}=={re.search(r'[(](.+)[)]', listed)[1]}"
