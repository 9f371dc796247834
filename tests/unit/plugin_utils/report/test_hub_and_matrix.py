"""The counts of a ManagedClusterModule, and a preflight's matrix."""

from dataclasses import replace

import pytest
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.preflight import HostPreflight, merged
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.outcome import DriverOutcome, Outcome, Spoke
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.preflight import Cell, Matrix, Validation
from ansible_collections.baremetal.kmod.plugins.plugin_utils._report import matrix_table
from ansible_collections.baremetal.kmod.plugins.plugin_utils._report.content import document

CELL = Cell("nic", "drivers", "6.1.0-1", "x86_64")
OTHER_FAILED = DriverOutcome("other", "drivers", "failed", failed=True)


def host(state, *others, **fields):
    nic = DriverOutcome("nic", "drivers", state, failed=state == "rolled-back")
    return Outcome("h", "h", drivers=(nic, *others), spoke=Spoke("east", ("drivers/nic",)), **fields)


def counts(*outcomes):
    (module,) = document(outcomes, "apply", False, "now")["managed_cluster_modules"]
    return tuple(module["status"].values())


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (host("loaded"), (1, 1, 0)),
        (host("not-selected"), (1, 1, 0)),
        (host("loaded", OTHER_FAILED, failed=True), (1, 1, 0)),
        (host("outdated"), (1, 0, 0)),
        (host("held"), (1, 0, 0)),
        (host("drifted"), (1, 0, 1)),
        (host("rolled-back", failed=True), (1, 0, 1)),
        (host("missing", OTHER_FAILED, failed=True), (1, 0, 1)),
        (host("loaded", failed=True, message="its Node was not labelled"), (1, 0, 1)),
        (host("unknown", failed=True, unreachable=True), (1, 0, 1)),
    ],
)
def test_a_cluster_stands_as_its_worst_host(second, expected):
    assert counts(host("loaded"), second) == expected


def test_a_module_that_selects_no_cluster_is_still_reported():
    assert counts(Outcome("h", "h", spoke=Spoke("east", passed_over=("drivers/nic",)))) == (0, 0, 0)


def test_an_ordinary_report_has_neither_section():
    assert not document([Outcome("h", "h")], "apply", False, "now").keys() & {"preflight", "managed_cluster_modules"}


def test_hosts_that_found_the_same_share_a_cell_whichever_saw_it_built():
    shares = {"a": CELL, "b": replace(CELL, built=True, pushed=True), "c": replace(CELL, state="failed", check="image")}
    matrix = merged((name, HostPreflight(Matrix((cell,)), kernel="6.1.0-1")) for name, cell in shares.items())
    assert [(cell.hosts, cell.built) for cell in matrix.cells] == [(("a", "b"), True), (("c",), False)]
    assert "FAILED: image" in matrix_table(matrix, []).splitlines()[1]


def test_an_image_that_check_mode_left_unbuilt_is_in_progress():
    asked = Validation("next", "kmm.sigs.x-k8s.io/v1beta2", CELL.kernel)
    matrix = Matrix((replace(CELL, state="unbuilt"), replace(CELL, kernel="7.0.0", state="failed")), (asked,))
    (status,) = document([], "preflight", True, "now", matrix)["preflight"]["validations"][0]["status"]["modules"]
    assert (status["verificationStatus"], status["verificationStage"]) == ("InProgress", "Image")


def test_what_an_image_or_a_node_says_cannot_steer_the_terminal():
    cell = replace(CELL, kernel="6.1.0\x1b[2J", state="failed", check="vermagic", reason="'\x1b[31m'\nmore")
    assert "\x1b" not in matrix_table(Matrix((cell,)), [])
