import itertools

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source

from tests.unit.plugin_utils.images.samples import KERNEL, tar, write_folder


@pytest.fixture
def images(tmp_path):
    return Images(tmp_path / "cache")


@pytest.fixture
def ask(images):
    def ask(path, *modules, kernel=KERNEL, **fields):
        return images.payload(Source(path=str(path), **fields), kernel, "x86_64", modules)

    return ask


@pytest.fixture
def save(tmp_path):
    numbers = itertools.count()

    def save(data):
        path = tmp_path / f"driver-{next(numbers)}.tar"
        path.write_bytes(data)
        return path

    return save


@pytest.fixture(params=["folder", "tarball"])
def source(request, tmp_path, save):
    """Writes files in each of the two plain forms."""
    if request.param == "folder":
        return lambda files: write_folder(tmp_path / "driver", files)
    return lambda files: save(tar(files))
