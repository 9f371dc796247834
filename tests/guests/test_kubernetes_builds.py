"""Builds as Jobs, under a real kubelet."""

import shutil

import pytest

from tests.lab import build_images, drivers, playbook
from tests.support import keys

pytestmark = pytest.mark.slow
NODE = "one"
JOBS = "/apis/batch/v1/namespaces/drivers/jobs"
CORE = "/api/v1/namespaces/drivers"
DOCKERFILE = """\
FROM {base}
ARG KERNEL_FULL_VERSION
COPY dummy.ko /opt/lib/modules/$KERNEL_FULL_VERSION/
RUN test -s /run/secrets/mirror/token && test -d /host/lib/modules/$KERNEL_FULL_VERSION
"""


@pytest.fixture(scope="module")
def builder_image(shared_world):
    secret = {"metadata": {"name": "mirror"}, "stringData": {"token": "a token"}}
    shared_world.server.request("POST", f"{CORE}/secrets", secret)
    return build_images.publish_builder(shared_world.registry)


@pytest.fixture
def run(world, builder_image, tmp_path):
    guest = world.guests[NODE]
    (tmp_path / "source").mkdir()
    shutil.copy(next(drivers.tree("dummy", guest.kernel).rglob("dummy.ko")), tmp_path / "source")
    build = {"dockerfile": "Dockerfile", "source": "source", "secrets": ["mirror"]}
    build |= {"selector": {"kubernetes.io/hostname": NODE}, "base_image_registry_tls": {"insecure": True}}
    entry = {"name": "dummy", "namespace": "drivers", "registry_tls": {"insecure": True}, "build": build}
    entry["mappings"] = [{"literal": guest.kernel, "image": f"{world.registry.address}/dummy:1"}]
    entry["sign"] = keys.pair().write(tmp_path / "keys")

    def run(name, dockerfile, **variables):
        (tmp_path / "Dockerfile").write_text(dockerfile)
        variables |= {"list": [entry], "kubeconfig": world.kubeconfig, "build_keep": 3600}
        variables |= {"builder": "cluster", "builder_image": builder_image}
        extra = {f"kernel_modules_{name}": value for name, value in variables.items()}
        inventory = playbook.inventory_of(**{NODE: guest.inventory_vars()})
        return playbook.run(name, inventory, extra, folder=world.folder, cwd=tmp_path)

    return run


def pushed_tags(world):
    pushes = (line for line in world.registry.requests() if line.startswith("PUT /v2/dummy/manifests/"))
    return [line.rpartition("/")[2] for line in pushes]


def test_a_job_builds_the_image_that_the_controller_signs_and_the_node_loads(world, run):
    server, guest = world.server, world.guests[NODE]
    applied = run("apply", DOCKERFILE.format(base=build_images.publish_base(world.registry, tiny=True)))
    assert applied.rc == 0, applied.stdout
    assert guest.build_id("dummy") == drivers.build_id("dummy", guest.kernel, "dummy")
    assert pushed_tags(world) == ["1-amd64-unsigned", "1"]
    (job,) = server.request("GET", JOBS)["items"]
    assert (job["status"]["succeeded"], job["spec"]["ttlSecondsAfterFinished"]) == (1, 3600)
    assert [each["metadata"]["name"] for each in server.request("GET", f"{CORE}/secrets")["items"]] == ["mirror"]


def test_a_job_that_fails_shows_its_log_and_is_kept_in_place_of_the_last(world, run):
    before = pushed_tags(world)
    failed = run("build", "FROM scratch\nCOPY absent.c /\n", kernels=[world.guests[NODE].kernel])
    assert "is kept. Its log ends:" in failed.errors and "COPY absent.c" in failed.errors, failed.stdout
    (job,) = world.server.request("GET", JOBS)["items"]
    assert "ttlSecondsAfterFinished" not in job["spec"]
    assert pushed_tags(world) == before
