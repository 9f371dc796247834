import json

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.access import auth_config, certificates
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.skopeo import Fault, diagnose
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source

LOGIN = {"auth": "dTpw"}


@pytest.mark.parametrize(
    "secret",
    [
        json.dumps({"auths": {"a.example.com": LOGIN}}).encode(),
        json.dumps({"auths": {"a.example.com": LOGIN}}).encode("utf-8-sig"),
        json.dumps({"auths": {"a.example.com": LOGIN}}).encode("utf-16"),
        json.dumps({"a.example.com": LOGIN}).encode(),
        json.dumps({"auths": {"*.example.com": LOGIN}, "credHelpers": {"a.example.com": "x"}}).encode(),
        json.dumps({"auths": {"a.example.com": {"username": "u", "password": "p"}}}).encode(),
    ],
)
def test_each_form_of_pull_secret_gives_the_same_auth_file(secret):
    assert json.loads(auth_config(["a.example.com/nic:1"], None, secret)) == {"auths": {"a.example.com": LOGIN}}


@pytest.mark.parametrize("secret", [b"hunter2", b'["hunter2"]', b'{"auths": {"a": "hunter2"}}', b"\xffhunter2"])
def test_a_bad_secret_is_named_but_not_quoted(secret):
    with pytest.raises(KmodError, match="the imageRepoSecret is not") as caught:
        auth_config(["a/nic:1"], None, secret)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("content", [b"", b"not a certificate", b"\x30\x82\0\0"])
def test_a_ca_file_without_a_certificate_is_named(tmp_path, content):
    (tmp_path / "ca").write_bytes(content)
    with pytest.raises(KmodError, match="ca holds no valid certificate"):
        certificates(str(tmp_path / "ca"))


@pytest.mark.parametrize("image", ["127.0.0.1:1/nic", "--help", "127.0.0.1:1/a b:1", "127.0.0.1:1/a@sha256:12"])
def test_a_bad_reference_never_reaches_skopeo(images, monkeypatch, image):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(KmodError, match="not an image reference"):
        images.payload(Source(image=image), "6.1", "x86_64", ["nic"])


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("reading manifest 1 in example.com/a: requested access to the resource is denied", Fault.CREDENTIALS),
        ("reading manifest 1 in example.com/a: unauthorized", Fault.CREDENTIALS),
        ("reading manifest 1 in example.com/denied: manifest unknown", Fault.NOT_FOUND),
        ("reading manifest 1 in example.com/x509: manifest unknown", Fault.NOT_FOUND),
        ("reading manifest 1 in example.com/a: received unexpected HTTP status: 503 Service", Fault.UNREACHABLE),
        ("reading blob sha256:1: unexpected EOF", Fault.CUT_OFF),
        ("writing blob: stream error: stream ID 5; INTERNAL_ERROR", Fault.CUT_OFF),
        ("reading manifest 1 in example.com/a: received unexpected HTTP status: 522 not found", Fault.UNREACHABLE),
        ("pinging container registry a: invalid status code from registry 404 (Not Found)", Fault.UNREACHABLE),
        ("Requesting bearer token: invalid status code from registry 404 (Not Found)", Fault.UNREACHABLE),
        ("(Mirrors also failed: [m/a:1: manifest unknown]): a/a:1: dial tcp: connection refused", Fault.UNREACHABLE),
        ("(Mirrors also failed: [m/a:1: dial tcp: connection refused]): a/a:1: manifest unknown", Fault.NOT_FOUND),
        ("(Mirrors also failed: [m/a:1: x509: unknown authority]): a/a:1: dial tcp: no such host", Fault.UNTRUSTED),
        ('exec: \\"docker-credential-pass\\": executable file not found in $PATH', Fault.OTHER),
        ("writing blob: write /cache/x: no space left on device", Fault.OTHER),
    ],
)
def test_complaints_of_other_registries_and_machines_are_told_apart(message, fault):
    assert diagnose(f'time="now" level=fatal msg="{message}"\n').fault is fault


def test_a_local_archive_that_ends_early_is_damaged():
    assert diagnose('level=fatal msg="reading blob: unexpected EOF"', remote=False).fault is Fault.DAMAGED


def test_a_signed_url_is_not_repeated():
    assert "hunter2" not in str(diagnose('level=fatal msg="Get https://example.com/b?sig=hunter2 failed"'))
