"""Which login reaches a real registry, and that no secret is left on the controller when a run is killed."""

import base64
import contextlib
import json
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.module_utils._runtimes.logins import login_for
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _cluster
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import builders
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import RegistryTLS, Source

from tests.lab.host import wait_until
from tests.lab.registry import Registry
from tests.support.kofiles import make_ko
from tests.support.proxy import Proxy
from tests.unit.plugin_utils.images.samples import KERNEL, MODULES, tar

PASSWORD = "correct-horse"
RIGHT, WRONG = ({"auth": base64.b64encode(f"ops:{word}".encode()).decode()} for word in (PASSWORD, "wrong"))


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("private"), users={"ops": PASSWORD}) as registry:
        registry.push_layers({"amd64": [tar({f"{MODULES}/nic.ko": make_ko("nic")})]}, "team/nic:1")
        yield registry


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with no login, and with the credential helpers `right` and `wrong`."""
    for name in ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DOCKER_CONFIG", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.delenv("REGISTRY_AUTH_FILE", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name, password in (("right", PASSWORD), ("wrong", "wrong")):
        helper = tmp_path / f"docker-credential-{name}"
        helper.write_text(f"#!/bin/sh\necho '{json.dumps({'Username': 'ops', 'Secret': password})}'\n")
        helper.chmod(0o755)


def config(address, fields):
    return json.dumps(fields).replace("HOST", address).replace("PORT", address.partition(":")[2]).encode()


def pull(folder, address, secret=None, auth_file=None):
    if auth_file:
        (folder / "given.json").write_bytes(config(address, auth_file))
    images = Images(folder / "cache", auth_file=auth_file and str(folder / "given.json"))
    source = Source(f"{address}/team/nic:1", tls=RegistryTLS(insecure=True))
    return list(images.payload(source, KERNEL, "x86_64", ["nic"], lambda: secret and config(address, secret)).modules)


@pytest.mark.parametrize(
    "key", ["HOST/", "HOST/v2/", "HOST/team/", "HOST/v1/team", "*.0.0.1:PORT/team", "https://*.0.0.1:PORT"]
)
def test_a_key_that_fits_on_the_node_fits_on_the_controller(private, tmp_path, key):
    secret = {"auths": {key: RIGHT, "HOST/other": WRONG}}
    assert login_for(config(private.address, secret), f"{private.address}/team/nic:1", "it").password == PASSWORD
    assert pull(tmp_path, private.address, secret) == ["nic"]


@pytest.mark.parametrize(
    ("secret", "auth_file"),
    [
        ({"HOST": RIGHT}, {"credHelpers": {"HOST": "wrong"}}),
        ({"HOST": RIGHT}, {"auths": {"HOST/team/nic": WRONG}}),
        ({"*.0.0.1:PORT": RIGHT}, {"auths": {"HOST/team": WRONG}, "credsStore": "wrong"}),
        ({"HOST/other": WRONG}, {"auths": {"HOST": WRONG}, "credHelpers": {"HOST": "right"}}),
        ({"HOST/other": WRONG}, {"auths": {"HOST": RIGHT}, "credsStore": "wrong"}),
        (None, {"auths": {"HOST": {}}, "credsStore": "right"}),
    ],
)
def test_the_secret_wins_where_it_fits_and_the_auth_file_serves_elsewhere(private, tmp_path, secret, auth_file):
    assert pull(tmp_path, private.address, secret, auth_file) == ["nic"]


def test_docker_logins_credential_store_serves(private, tmp_path):
    (tmp_path / "config.json").write_bytes(config(private.address, {"auths": {"HOST": {}}, "credsStore": "right"}))
    assert pull(tmp_path, private.address) == ["nic"]


@pytest.mark.parametrize(
    ("secret", "auth_file", "said"),
    [
        ({"credHelpers": {"HOST": "right"}, "credsStore": "right"}, None, "refused access"),
        (None, {"credsStore": "absent"}, "refused access"),
        (None, {"credHelpers": {"HOST": "absent"}}, "docker-credential-absent"),
    ],
)
def test_a_secrets_helper_is_never_run_and_a_missing_one_gives_no_login(private, tmp_path, secret, auth_file, said):
    with pytest.raises(KmodError, match=said):
        pull(tmp_path, private.address, secret, auth_file)


def kill_when(is_due, work, number=signal.SIGKILL):
    """Signals the worker's whole process group, as a terminal does."""

    def worker():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        work()

    fork = multiprocessing.get_context("fork").Process(target=worker)
    fork.start()
    try:
        wait_until(lambda: is_due() or not fork.is_alive(), 60, "the moment to kill it")
        assert fork.is_alive()
    finally:
        if fork.is_alive():
            os.killpg(fork.pid, number)
        fork.join()


def holding(folder, text):
    found = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        try:
            found += [path] * (path.name == "order.tar.gz" or text.encode() in path.read_bytes())
        except FileNotFoundError:
            continue
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_pull_that_is_killed_leaves_no_login(private, tmp_path, number):
    with Proxy(private) as proxy:
        proxy.fault, proxy.at = "hang", "/blobs/"
        kill_when(proxy.hanging.is_set, lambda: pull(tmp_path, proxy.address, {"HOST": RIGHT}), number)
    assert (tmp_path / "cache/v1/scratch").is_dir() and not holding(tmp_path, RIGHT["auth"])


@pytest.mark.parametrize("builder", ["controller", "elsewhere"])
def test_a_build_that_is_killed_leaves_no_login_or_secret(build_lab, tmp_path, monkeypatch, builder):
    def stall(*_):
        (tmp_path / "stalled").touch()
        signal.pause()

    def shell_on(_):
        return contextlib.nullcontext(SimpleNamespace(run=lambda _: (0, "/var/tmp/kmod-build.1"), put=stall))

    monkeypatch.setattr(builders, "_on_controller", stall)
    entries = {"token": RIGHT["auth"], ".dockerconfigjson": json.dumps({"auths": {"example.com": RIGHT}})}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "vendor"}, "stringData": entries}
    (build_lab.folder / "secret.json").write_text(json.dumps(secret))
    (build_lab.folder / "Dockerfile").write_text("FROM scratch\n")
    entry = build_lab.entry(build={"dockerfile": "Dockerfile", "secrets": ["vendor"]}, pull_secret="vendor")

    def is_due():
        return (tmp_path / "stalled").exists() and holding(build_lab.folder / "cache", RIGHT["auth"])

    kill_when(is_due, lambda: build_lab.ensure(entry, manifests="secret.json", builder=builder, shell_on=shell_on))
    wait_until(lambda: not holding(build_lab.folder / "cache", RIGHT["auth"]), 10, "the secrets to go")


def test_a_run_that_is_killed_as_it_connects_leaves_no_key_of_its_kubeconfig(tmp_path):
    user = dict.fromkeys(("client-certificate-data", "client-key-data"), base64.b64encode(b"the key").decode())
    kubeconfig = {
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "lab", "user": user}],
    }
    link = tmp_path / "key"

    def stall(path):
        link.symlink_to(path)
        signal.pause()

    kill_when(link.exists, lambda: _cluster.connect({"kubeconfig": kubeconfig}, {}, [], stall))
    wait_until(lambda: not link.exists(), 10, "the key to go")
