"""What rollouts store in their Lease and beside it, and the rules by which they read one another."""

import json
from pathlib import Path

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.surveys import as_meant
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.coordination import (
    budget_lease,
    leases,
    report_parts,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.coordination.budget_lease import (
    BudgetLease,
    RunState,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.budget import Budget
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.peers import LeaseView, others_of, published
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.rollout.policy import RolloutPolicy
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.slices import Slicing, slicing_from
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.awx import slice_variables

FORMAT_1 = Path(__file__).parent / "formats" / "1"
REF = leases.lease_ref("default", budget_lease.NAME)


def lease(text, now="2030-01-01T00:00:00Z"):
    metadata = {
        "resourceVersion": "1",
        "managedFields": [{"time": now}],
        "annotations": {budget_lease.ANNOTATION: text},
    }
    return {"metadata": metadata}


def test_the_first_formats_still_open():
    text = (FORMAT_1 / "budget.json").read_text()
    runs = budget_lease.parse(lease(text), REF).runs
    assert (runs["one"].turns, runs["one"].proofs, runs["two"].lost) == ({"a": True}, {"default/ice": 1}, ("b",))
    stored = json.loads(budget_lease.text_of(runs))["runs"]
    assert all(state.items() <= stored[run].items() for run, state in json.loads(text)["runs"].items())
    (outcome,) = report_parts.unpacked(json.loads((FORMAT_1 / "report-part.json").read_text()))
    assert (outcome.host, outcome.rollout, outcome.drivers[0].state) == ("a", "updated", "loaded")


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 2}', "format 2"), ("{", "damaged"), ('{"runs": []}', "damaged")]
)
def test_a_newer_or_damaged_lease_is_refused(text, cause):
    with pytest.raises(KmodError, match=cause):
        budget_lease.parse(lease(text), REF)


@pytest.mark.parametrize(("data", "cause"), [({"format": "2"}, "format 2"), ({"format": "1"}, "damaged")])
def test_a_newer_or_damaged_part_of_a_report_is_refused(data, cause):
    with pytest.raises(KmodError, match=cause):
        report_parts.unpacked({"metadata": {"name": "part"}, "data": data})


def test_a_run_is_forgotten_a_day_after_its_last_write_by_the_servers_clock():
    dated = budget_lease.text_of(
        budget_lease.parse(lease(budget_lease.text_of({"old": RunState(stopped="bad")})), REF).runs
    )
    assert "old" in budget_lease.parse(lease(dated, "2030-01-01T23:59:00Z"), REF).runs
    assert budget_lease.parse(lease(dated, "2030-01-02T00:00:00Z"), REF).runs == {}


def test_ten_slices_of_a_thousand_nodes_in_the_worst_of_trouble_fit_in_64_kib():
    hosts = [f"worker-{number:05}.rack-17.site.example.com" for number in range(1000)]
    budget = Budget(RunState(failed=tuple(hosts), stopped="x" * 9999), {host: host for host in hosts})
    budget.own.down = dict.fromkeys(hosts, "unreachable")
    budget.own.turns = dict.fromkeys(hosts[:50], False)
    state = published(budget, LeaseView("run", hosts=hosts), Slicing("AWX workflow job 1234", "0" * 12))
    assert (state.failures, len(state.down) + state.more_down, len(state.turns)) == (1000, 1000, 50)
    assert len(budget_lease.text_of({f"run{number}": state for number in range(10)})) < 64 * 1024


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sets(st.sampled_from("abcdefgh")), min_size=1, max_size=5))
def test_a_percentage_counts_each_node_once_however_slices_overlap(slices):
    budgets = [Budget(fleet={f"host-{node}": node for node in nodes}, has_percentage=True) for nodes in slices]
    own, *rest = (published(one, LeaseView("run"), Slicing("one", str(number))) for number, one in enumerate(budgets))
    view = LeaseView("own")
    view.see(budget_lease.parse(lease(budget_lease.text_of({state.hosts: state for state in rest})), REF), 1, 1)
    budgets[0].learn(others_of(view, own, {}))
    assert (budgets[0].size, len(own.roll)) == (len(set().union(*slices)), 4 * len(slices[0]))


def test_slices_that_told_only_their_size_are_not_added_up():
    view = LeaseView("own")
    view.see(BudgetLease("1", {name: RunState(slice_of="one", hosts=name, nodes=3) for name in "ab"}), 1, 1)
    assert others_of(view, RunState(slice_of="one", nodes=2), {}).fleet == 3


def test_a_full_lease_drops_the_oldest_runs_but_none_that_holds_a_node():
    runs = {f"run{number}": RunState(written=number + 1, stopped="x" * 500) for number in range(400)}
    text = budget_lease.text_of({"holder": RunState(written=1, turns={"a": False}), **runs})
    assert len(text) < 256 * 1024 and '"holder"' in text and '"run399"' in text and '"run0"' not in text


def test_an_earlier_jobs_stop_binds_only_if_it_is_seen_at_work_on_the_same_change():
    own, view = RunState(changes=("default/ice@2",)), LeaseView("own")

    def stopped(**fields):
        view.see(BudgetLease("1", {"other": RunState(**{"changes": own.changes, "stopped": "bad", **fields})}), 1, 1)
        return bool(others_of(view, own, {}).stopped)

    assert [stopped(beat=1), stopped(beat=1), stopped(beat=2)] == [False, False, True]
    assert not stopped(beat=3, changes=("default/ice@3",)) and not stopped(beat=4, cancelled=True)


def test_an_outage_does_not_pass_for_the_death_of_a_run_that_could_not_write():
    view, dead = LeaseView("own"), []
    for now in (1, 601, 611, 631, 651):
        view.see(BudgetLease("1", {"other": RunState(beat=1)}), now, now)
        dead.append(view.is_dead("other"))
    assert dead == [False, False, False, False, True]


def test_a_failure_binds_a_slice_at_once_even_if_another_stopped_only_for_want_of_room():
    own, crowded = RunState(slice_of="one"), RunState(slice_of="one", stopped="no room", crowded=True)
    for stops in ([crowded], [crowded, RunState(slice_of="one", stopped="bad"), crowded]):
        view, budget = LeaseView("own"), Budget(phase="recover")
        view.see(BudgetLease("1", {str(number): state for number, state in enumerate(stops)}), 1, 1)
        budget.learn(others_of(view, own, {}))
        assert budget.own.stopped.endswith("bad") if len(stops) > 1 else not budget.own.stopped


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 4), st.lists(st.tuples(st.integers(0, 2), st.sampled_from("bbbedtr")), max_size=60))
def test_however_slices_interleave_stall_and_die_no_more_nodes_are_out_than_allowed(limit, moves):
    """A move begins or ends a turn, dies in one, lets time pass, or reads. A write needs the last read to stand."""
    policy, stored, now, dead = RolloutPolicy(canaries=0, max_unavailable=str(limit)), BudgetLease("0"), 0.0, set()
    runs = [(Budget(), LeaseView(str(number), 0), Slicing("one", str(number))) for number in range(3)]
    for step, (number, move) in enumerate(moves):
        budget, view, slicing = runs[number]
        now += 61 * (move == "t")
        dead |= {number} if move == "d" else set()
        if number in dead:
            continue
        for moment in {"b": (), "t": (now - 41, now - 21, now - 1, now)}.get(move, (now,)):
            view.see(stored, moment, moment)
        budget.learn(others_of(view, published(budget, view, slicing), {}))
        host = f"host{step}"
        if move == "e" and budget.own.turns:
            budget.own.turns.popitem()
        elif move == "b" and view.lease.version == stored.version:
            if budget.has_room(host, False, policy) and budget.can_spare(host, {}, policy):
                budget.begin(host, False, policy)
                view.hosts.append(host)
        else:
            continue
        own = RunState(**{**vars(published(budget, view, slicing)), "beat": step})
        stored = BudgetLease(str(step + 1), {**view.other_runs({}), view.run: own})
        view.see(stored, now, now)
        assert sum(len(each.own.turns) for each, _, _ in runs) <= limit


@pytest.mark.parametrize(
    ("variables", "of"),
    [
        (slice_variables(1), "AWX workflow job 70"),
        (slice_variables(1) | {"awx_workflow_job_name": "Drivers: upgrade"}, ""),
        (slice_variables(1) | {"kernel_modules_slice_of": "none"}, ""),
        ({"awx_job_id": 1, "awx_job_template_name": "a", "kernel_modules_slice_of": " "}, ""),
        ({"kernel_modules_slice_of": 41}, "41"),
    ],
)
def test_a_slice_is_known_by_its_variables(variables, of):
    assert slicing_from(variables, ["a"]).of == of


@pytest.mark.parametrize(
    ("variables", "inventory", "narrowed"),
    [
        (slice_variables(1), 1, False),
        (slice_variables(1), 2, True),
        (slice_variables(1) | {"kernel_modules_hosts": "rack7"}, 1, True),
        ({"kernel_modules_slice_of": 41, "kernel_modules_hosts": "all"}, 2, False),
    ],
)
def test_a_limit_narrows_a_job_of_awx_but_is_how_other_runs_are_sliced(variables, inventory, narrowed):
    assert slicing_from(variables, ["a"], inventory).narrowed == narrowed


@pytest.mark.parametrize(
    "setting", [{"slice_of": "a\nb"}, {"lease_namespace": "A.b"}, {"lease_duration": 4}, {"lease_duration": "soon"}]
)
def test_a_bad_setting_names_its_variable(setting):
    ((name, value),) = setting.items()
    with pytest.raises(KmodError, match=f"^kernel_modules_{name}: "):
        slicing_from({f"kernel_modules_{name}": value}, [])


def test_answers_are_read_as_they_were_meant():
    known = {"labels": {"type": "dict"}, "policy": {"type": "dict", "options": {"width": {"type": "int"}}}}
    answers = {"labels": "\ufeffa: b\r\n", "policy": {"width": " "}, "manifests": "- a.yaml\n- b", "other": ""}
    assert as_meant(answers, known) == {"labels": {"a": "b"}, "policy": {}, "manifests": ["a.yaml", "b"]}
    assert as_meant({"labels": "a=b", "manifests": "[x].yaml"}, known) == {"labels": "a=b", "manifests": "[x].yaml"}
    with pytest.raises(KmodError, match=r"labels.*not valid YAML"):
        as_meant({"labels": "a: [b"}, known)
