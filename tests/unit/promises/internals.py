"""The private names that these tests need. A refactoring changes this file, and not the tests or their fixtures.

Each reopening function reads what a release stored, and gives what today's code would store in its place.
"""

from datetime import datetime
from types import SimpleNamespace
from unittest import mock

from ansible_collections.baremetal.kmod.plugins.module_utils._codec import decode, dumps
from ansible_collections.baremetal.kmod.plugins.module_utils._commands import boot
from ansible_collections.baremetal.kmod.plugins.module_utils._store import device_ledger, documents, metrics_file, state
from ansible_collections.baremetal.kmod.plugins.module_utils._transaction import transaction
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _report
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.builds import records as build_records
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.coordination import (
    budget_lease,
    leases,
    report_parts,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.module import ownership, records
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.node import cordons, events, features
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.accelerators.admission import certificates, webhooks
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.merged_report import Account
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models import accelerators, outcome, preflight
from ansible_collections.baremetal.kmod.plugins.plugin_utils._report.accelerators import write_accelerators
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.accelerators import entries, families
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.read import kmm, validations

_DOCUMENTS = {
    "state": state.State,
    "session": state.Session,
    "receipt": state.Receipt,
    "attempt": boot.Attempt,
    "journal": transaction.Journal,
    "devices": device_ledger.DeviceLedger,
    "metrics": metrics_file.Metrics,
}


def input_schemas():
    """The JSON Schema of each kind of input that schemas/ does not hold."""
    shapes = {"Module": kmm._MODULE, "ManagedClusterModule": kmm._MANAGED, "Preflight": validations._VALIDATION}
    shapes |= {f"accelerator.{name}": entries._entry_shape(family) for name, family in families.FAMILIES.items()}
    return {name: shape.schema() for name, shape in shapes.items()}


def node_document(kind, text):
    return documents.seal(documents.opened(text.encode(), kind, _DOCUMENTS[kind])).text


def journal_step(kind, fields):
    step = transaction.decode_step(transaction.JournalEntry(kind, fields))
    return type(step).__name__, dumps(step)


def node_annotations(node):
    return {
        cordons.ROLLOUT_KEY: dumps(cordons.read_turn_record(node)),
        events.ANNOTATION: events.read_announced(node["metadata"]).annotation(),
        features.ANNOTATION: dumps(features.read_features(node["metadata"])),
    }


def budget_annotations(lease):
    return {
        budget_lease.ANNOTATION: budget_lease.text_of(
            budget_lease.parse(lease, leases.lease_ref("default", budget_lease.NAME)).runs
        )
    }


def module_record(stored, namespace, name):
    return records._data(records.RecordStore(_client_with(stored), ownership.Owner(namespace, name), True).record)


def rebuild_trigger(stored, namespace, name, subject):
    return build_records.read_trigger(_client_with(stored), ownership.Owner(namespace, name), subject)


def report_part(stored):
    return report_parts.packed(stored["data"]["run"], report_parts.unpacked(stored))


def write_driver_report(stored, path):
    cells = _each(preflight.Cell, stored["preflight"]["cells"])
    asked = tuple(
        preflight.Validation(each["metadata"]["name"], each["apiVersion"], *each["spec"].values())
        for each in stored["preflight"]["validations"]
    )
    outcomes = _each(outcome.Outcome, stored["nodes"])
    _report.write(outcomes, path, stored["job"], stored["check_mode"], preflight.Matrix(cells, asked))


def write_accelerator_report(stored, path):
    hosts, plugins = (
        _each(accelerators.HostReadiness, stored["nodes"]),
        _each(accelerators.PluginStatus, stored["plugins"]),
    )
    write_accelerators(hosts, plugins, path, stored["check_mode"])


def run_summary(report):
    """`kernel_modules_summary`, for the run of this report."""
    return Account(report["job"], report["check_mode"], _each(outcome.Outcome, report["nodes"])).stats()


def webhook_secret(stored, now: datetime):
    with mock.patch.object(certificates, "now", lambda: now):
        return webhooks.certificate(_client_with(stored), "sgx", "kube-system")


def _each(kind, items):
    return tuple(decode(kind, item) for item in items)


def _client_with(stored):
    """A cluster that holds this one object."""
    place = stored["metadata"]["namespace"], stored["metadata"]["name"]
    return SimpleNamespace(find=lambda ref, **_: stored if (ref.namespace, ref.name) == place else None)
