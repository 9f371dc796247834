"""Each stored document, read by today's code and written again, still has every field with its value.

The fixtures of two more formats are elsewhere: a bundle in tests/unit/plugin_utils/jobs/bundle, and the marks on
an image in tests/unit/plugin_utils/jobs/build.
"""

import base64
import gzip
import json
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.unit.promises import RELEASE, internals

DOCUMENTS = sorted(RELEASE.glob("documents/*.json"))
STEPS = [step for file in RELEASE.glob("documents/journal-*") for step in json.loads(file.read_text())["data"]["steps"]]
STEP_KINDS = """
    AwaitController Depmod HealthCheck Hook Load MakeFolder PutFile RebuildInitramfs Release RemoveFolder RestoreDevice
    SetClassPath SetUpDevice Unload VacateDevice
"""


def stored(name):
    return json.loads((RELEASE / name).read_text())


def lost(old, new, path=""):
    """The paths of all that `old` has and `new` has not. Text that holds JSON is compared as JSON."""
    if isinstance(old, str) and isinstance(new, str) and old != new and old.startswith(("{", "[")):
        old, new = json.loads(old), json.loads(new)
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in lost(old[key], new.get(key, ...), f"{path}/{key}")]
    return [] if old == new else [path]


def test_an_added_field_is_no_loss_but_a_renamed_or_changed_one_is():
    old = {"a": [{"b": None}], "text": '{"c": 1}'}
    assert lost(old, {"a": [{"b": None, "new": 2}], "text": '{"c": 1, "new": 2}'}) == []
    assert lost(old, {"a": [{"renamed": None}], "text": '{"c": 2}'}) == ["/a/0/b", "/text/c"]


@pytest.mark.parametrize("file", DOCUMENTS, ids=lambda file: file.stem)
def test_a_document_of_the_node(file):
    again = internals.node_document(file.stem.partition("-")[0], file.read_text())
    assert lost(json.loads(file.read_text())["data"], json.loads(again)["data"]) == []


@pytest.mark.parametrize("kind", STEP_KINDS.split())
def test_a_step_of_a_journal(kind):
    old = [[kind, step["fields"]] for step in STEPS if step["kind"] == kind]
    assert old and lost(old, [list(internals.journal_step(*step)) for step in old]) == []


def test_the_annotations_of_a_node():
    node = stored("node.json")
    assert lost(node["metadata"]["annotations"], internals.node_annotations(node)) == []


def test_the_budget_of_a_rollout():
    lease = stored("budget.json")
    assert lost(lease["metadata"]["annotations"], internals.budget_annotations(lease)) == []


def test_the_record_of_a_module():
    record = stored("module-record.json")
    assert lost(record["data"], internals.module_record(record, "drivers", "nic")) == []
    assert internals.rebuild_trigger(record, "drivers", "nic", "0123456789abcdef") == f"sha256:{'ab' * 32} 7"


def test_a_slices_part_of_a_report():
    def content(part):
        return [part["data"], gzip.decompress(base64.b64decode(part["binaryData"]["nodes.json.gz"])).decode()]

    part = stored("report-part.json")
    assert lost(content(part), content(internals.report_part(part))) == []


@pytest.mark.parametrize(
    ("name", "write"),
    [("report.json", internals.write_driver_report), ("accelerators-report.json", internals.write_accelerator_report)],
)
def test_a_json_report(name, write, tmp_path):
    old = stored(name)
    write(old, tmp_path / name)
    text = (tmp_path / name).read_text()
    assert lost(old, json.loads(text.replace(json.loads(text)["created"], old["created"]))) == []


def test_the_summary_that_a_run_hands_to_awx():
    assert lost(stored("summary.json"), internals.run_summary(stored("report.json"))) == []


def with_new_keys(secret):
    """The fixture holds no private key. Its certificates are signed again for new keys, and keep all else."""
    authority_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    pem = serialization.Encoding.PEM
    content = {
        "tls.key": server_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    }
    for name, key in {"ca.crt": authority_key, "tls.crt": server_key}.items():
        old = x509.load_pem_x509_certificate(base64.b64decode(secret["data"][name]))
        dates = old.not_valid_before_utc.replace(tzinfo=None), old.not_valid_after_utc.replace(tzinfo=None)
        builder = x509.CertificateBuilder(
            old.issuer, old.subject, key.public_key(), old.serial_number, *dates, list(old.extensions)
        )
        content[name] = builder.sign(authority_key, hashes.SHA256()).public_bytes(pem)
    return {**secret, "data": {name: base64.b64encode(value).decode() for name, value in content.items()}}, content


@pytest.mark.parametrize(("year", "renewed"), [(2026, False), (2027, True)])
def test_a_webhooks_secret_is_kept_in_its_first_year_and_still_trusted_in_its_second(year, renewed):
    secret, old = with_new_keys(stored("webhook-secret.json"))
    new = internals.webhook_secret(secret, datetime(year, 6, 1, tzinfo=UTC))
    assert (new != old) == renewed and new["ca.crt"].endswith(old["ca.crt"])
