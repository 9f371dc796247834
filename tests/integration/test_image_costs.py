"""The counts behind the benchmark's rows on images."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from tests.support import big_images
from tests.support.big_images import MIB
from tests.support.rig import Rig


def test_hosts_share_one_download_and_get_only_what_they_need_compressed(registry, tmp_path):
    modules = dict(big_images.driver_files(MIB))
    layer, _ = big_images.publish(
        registry, "big:1", itertools.chain(big_images.filler(4 * MIB), modules.items()), tmp_path
    )
    rigs = [Rig(tmp_path / f"host{number}") for number in range(4)]
    for rig in rigs:
        rig.folder = tmp_path  # one controller, and so one cache
    with ThreadPoolExecutor(len(rigs)) as pool:
        list(pool.map(lambda rig: rig.succeed(big_images.entry(registry, "big:1")), rigs))
    assert big_images.downloads(registry, layer) == 1
    for rig in rigs:
        sent, files = big_images.last_sent(rig)
        assert sorted(files) == sorted(list(modules.values())[: big_images.NEEDED])
        assert sent < sum(map(len, files)) / 2 and len(rig.link.sent) == 1


def test_an_upgrade_that_changes_one_file_of_two_hundred_sends_that_file(registry, tmp_path):
    rig, counts = Rig(tmp_path), []
    for tag in (1, 2):
        big_images.publish(registry, f"many:{tag}", big_images.two_hundred_files(tag == 2), tmp_path)
        rig.succeed(big_images.entry(registry, f"many:{tag}", firmware="/firmware"))
        counts.append(len(big_images.last_sent(rig)[1]))
    sent, (file,) = big_images.last_sent(rig)
    assert counts == [200, 1] and sent < len(file) and file == rig.machine.at("/lib/firmware/big/77.bin").read_bytes()
