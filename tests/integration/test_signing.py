"""Signing, judged by other people's programs: the kernel's sign-file, modinfo, skopeo and SoftHSM."""

import gzip
import json
import shlex
import textwrap

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build.signing import examine
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source

from tests.lab import debian, playbook, secure_boot
from tests.lab.host import call
from tests.lab.registry import Registry, write_layout
from tests.support.keys import pair, signer
from tests.support.kofiles import build_id, make_ko
from tests.support.machine import Machine
from tests.support.rig import write_tree
from tests.unit.plugin_utils.images.samples import KERNEL, MODULES, packed_files, tar

OURS, NIC = pair(), make_ko("nic")
PIN, URI = "pin-8642", "pkcs11:token=fleet;object=modules"


def sign_file(series="6.1"):
    return str(debian.kernel(series).headers / "scripts/sign-file")


def signed_by(one, folder):
    """The module as a node would get it from the signed image."""
    one.sign(write_layout(folder / "in", {"amd64": [tar({f"{MODULES}/nic.ko": NIC})]}), folder / "out", "/opt", KERNEL)
    images = Images(folder / "cache")
    return packed_files(images, images.payload(Source(path=str(folder / "out")), KERNEL, "x86_64", ("nic",)), folder)[
        "nic"
    ]


@pytest.mark.parametrize("hash_name", ["sha256", "sha384", "sha512"])
def test_a_module_comes_out_as_the_kernels_sign_file_writes_it(tmp_path, hash_name):
    block, module = OURS.write(tmp_path), tmp_path / "nic.ko"
    module.write_bytes(NIC)
    call(sign_file(), hash_name, block["key"], block["cert"], module)
    assert signed_by(signer(block | {"hash": hash_name}), tmp_path) == module.read_bytes()
    name, serial = (call("modinfo", f"--field={field}", module).strip() for field in ("signer", "sig_key"))
    assert examine(module.read_bytes(), OURS.certificate) == (f"'{name}' (serial {serial})", None)


def test_ecdsa_and_key_ids_are_understood_both_ways(tmp_path):
    keys = pair(kind="ecdsa")
    block, module = keys.write(tmp_path), tmp_path / "nic.ko"
    module.write_bytes(NIC)
    (tmp_path / "p7s").write_bytes(signed_by(signer(block), tmp_path)[len(NIC) : -40])
    trusting = ["-certfile", block["cert"], "-CAfile", block["cert"], "-purpose", "any", "-out", "/dev/null"]
    call(
        "openssl", "cms", "-verify", "-binary", "-inform", "DER", "-in", tmp_path / "p7s", "-content", module, *trusting
    )
    call(sign_file(), "-k", "sha384", block["key"], block["cert"], module)
    found = examine(module.read_bytes(), keys.certificate)
    assert (found.signer[:19], found.fault) == ("the key with the ID", None)
    assert examine(module.read_bytes(), OURS.certificate).fault


def test_a_docker_image_with_history_stays_whole(tmp_path):
    layout = write_layout(tmp_path / "plain", {"amd64": [tar({f"{MODULES}/nic.ko": NIC})]})
    storage = ["buildah", f"--root={tmp_path}/root", f"--runroot={tmp_path}/run", "--storage-driver=vfs"]
    container = call(*storage, "from", "oci:plain", cwd=layout.parent).strip()
    call(*storage, "commit", "--format=docker", container, f"docker-archive:{tmp_path}/built.tar")
    call("skopeo", "--insecure-policy", "copy", f"docker-archive:{tmp_path}/built.tar", f"oci:{tmp_path}/in:built")
    signer(OURS.write(tmp_path)).sign(tmp_path / "in", tmp_path / "out", "/opt", KERNEL)
    call("skopeo", "--insecure-policy", "copy", f"oci:{tmp_path}/out:built", f"docker-archive:{tmp_path}/signed.tar")
    before, after = (
        json.loads(call("skopeo", "inspect", "--config", f"docker-archive:{tmp_path}/{name}.tar"))
        for name in ("built", "signed")
    )
    assert after["history"][:-1] == before["history"]
    assert len(after["rootfs"]["diff_ids"]) == len(before["rootfs"]["diff_ids"]) + 1
    root = call(*storage, "mount", call(*storage, "from", "oci:out:built", cwd=tmp_path).strip()).strip()
    assert call("modinfo", "--field=signer", f"{root}/{MODULES}/nic.ko") == "Fleet key\n"


def test_apply_signs_with_keys_from_vault_and_leaves_them_nowhere(tmp_path):
    machine, inputs = Machine.create(tmp_path / "node"), tmp_path / "inputs"
    vault, passphrase, other = VaultLib([("default", VaultSecret(b"vault"))]), "open-sesame", pair("Another key")
    key = OURS.key(passphrase=passphrase)
    other.write(inputs)
    (inputs / "key.pem").write_bytes(vault.encrypt(other.key()))
    (inputs / "password").write_text("vault")
    with (inputs / "vault.yml").open("w") as file:
        for name, value in {"key": key, "cert": OURS.cert(), "passphrase": passphrase}.items():
            file.write(
                f"kernel_modules_signing_{name}: !vault |\n{textwrap.indent(vault.encrypt(value).decode(), ' ')}"
            )

    with Registry(tmp_path / "registry") as registry:
        registry.push(write_tree(tmp_path / "tree", "v1"), "lab:unsigned")
        tls = {"insecure": True}
        origin = {"unsigned_image": f"{registry.address}/lab:unsigned", "unsigned_image_registry_tls": tls}
        entries = [
            {"name": name, "image": f"{registry.address}/lab:{name}", "registry_tls": tls, "sign": origin | own}
            for name, own in (("lab_solo", {}), ("lab_core", {"key": "key.pem", "cert": "cert.pem"}))
        ]
        run = playbook.run(
            "apply",
            playbook.inventory_of(node=machine.host_variables()),
            {"kernel_modules_list": entries, "kernel_modules_report": tmp_path / "report.json"},
            args=["-vvvv", "--vault-password-file=password", "-e@vault.yml"],
            env={"ANSIBLE_KEEP_REMOTE_FILES": "true", "ANSIBLE_REMOTE_TMP": tmp_path / "remote"},
            folder=tmp_path / "controller",
            cwd=inputs,
        )
    assert run.rc == 0, run.errors
    assert machine.modules["lab_solo"]["build_id"] == build_id("lab_solo")
    left = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and inputs not in path.parents]
    stored = {examine(path.read_bytes()).signer for path in machine.root.glob("var/lib/*/objects/*")}
    assert stored == {"'Fleet key' (serial 80:12:34)", "'Another key' (serial 80:12:34)"}
    left += [gzip.decompress(content) for content in left if content.startswith(b"\x1f\x8b")]
    everything = b"".join([*left, run.stdout.encode(), repr(run.tasks).encode()])
    primes = [keys.private.private_numbers().p.to_bytes(128) for keys in (OURS, other)]
    for secret in (passphrase.encode(), key.splitlines()[9], other.key().splitlines()[9], *primes):
        assert secret not in everything


@pytest.fixture
def token(tmp_path, monkeypatch):
    """A token that holds our key. Gives a signer for it."""
    (tmp_path / "tokens").mkdir()
    (tmp_path / "softhsm2.conf").write_text(f"directories.tokendir = {tmp_path}/tokens\n")
    monkeypatch.setenv("SOFTHSM2_CONF", str(tmp_path / "softhsm2.conf"))
    # SoftHSM itself uses OpenSSL, and would wait for ever for a digest from its own token.
    settings = "openssl_conf = init\n[init]\nalg_section = all\n[all]\ndefault_properties = ?provider=default\n"
    (tmp_path / "openssl.cnf").write_text(settings)
    monkeypatch.setenv("OPENSSL_CONF", str(tmp_path / "openssl.cnf"))
    monkeypatch.setenv("OPENSSL_MODULES", str(secure_boot.token_provider()))
    monkeypatch.setenv("PKCS11_PROVIDER_MODULE", "/usr/lib/softhsm/libsofthsm2.so")
    call("softhsm2-util", "--init-token", "--free", "--label=fleet", f"--pin={PIN}", "--so-pin=officer")
    key = OURS.write(tmp_path)["key"]
    call("softhsm2-util", f"--import={key}", "--token=fleet", "--label=modules", "--id=01", f"--pin={PIN}")

    def token(pin=PIN, keys=OURS, uri=URI, program=None):
        block = {"key": uri, "sign_file": program or sign_file()}
        return signer(block, cert=keys.cert().decode(), passphrase=pin, run_folder=tmp_path / "run")

    return token


@pytest.fixture
def watched(tmp_path):
    """A sign-file that notes its arguments, one call to a line, in a file beside it."""
    program = tmp_path / "sign-file"
    program.write_text(f'#!/bin/sh\necho "$@" >> "$0.calls"\nexec {shlex.quote(sign_file("6.12"))} "$@"\n')
    program.chmod(0o755)
    return program


def test_a_key_in_a_token_signs_with_its_pin_in_no_argument_list(tmp_path, token, watched):
    assert signed_by(token(program=str(watched)), tmp_path) == OURS.signed(NIC)
    arguments = watched.with_suffix(".calls").read_text()
    assert URI in arguments
    assert PIN not in arguments


def test_a_wrong_pin_is_tried_once_however_many_images_wait(token, watched):
    for _ in range(3):
        with pytest.raises(KmodError, match="the PIN is wrong"):
            token("pin-0000", program=str(watched)).check()
    assert len(watched.with_suffix(".calls").read_text().splitlines()) == 1


def test_a_missing_provider_is_named(tmp_path, token, monkeypatch):
    monkeypatch.setenv("OPENSSL_MODULES", str(tmp_path))
    with pytest.raises(KmodError, match="install pkcs11-provider"):
        token().check()


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ({"pin": None}, "kernel_modules_signing_passphrase"),
        ({"uri": "pkcs11:token=fleet;object=other"}, "the URI finds no key"),
        ({"keys": pair("Another key")}, "does not match the certificate"),
        ({"program": "/bin/true"}, "added no signature"),
        ({"program": "/no/sign-file"}, "/no/sign-file cannot be run"),
    ],
)
def test_trouble_with_a_token_shows_before_any_image_is_touched(token, trouble, said):
    with pytest.raises(KmodError) as caught:
        token(**trouble).check()
    assert said in str(caught.value)
    assert PIN not in str(caught.value)
