"""The planner and the node's small parsers, on generated input."""

import json

from ansible_collections.baremetal.kmod.plugins.module_utils._codec import decode, dumps
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.loaded import Loaded
from ansible_collections.baremetal.kmod.plugins.module_utils._kernel.parameters import same_value, spell, values_of
from ansible_collections.baremetal.kmod.plugins.module_utils._observe.observed import Observed
from ansible_collections.baremetal.kmod.plugins.module_utils._plan.goals import DesiredDriver
from ansible_collections.baremetal.kmod.plugins.module_utils._plan.plan import Policy, grouped_goals, plan
from ansible_collections.baremetal.kmod.plugins.module_utils._store.load_order import specs_of
from ansible_collections.baremetal.kmod.plugins.module_utils._store.model import Blob, ModuleFile, Payload, Settings
from ansible_collections.baremetal.kmod.plugins.module_utils._store.state import Build, Record, Session, State
from ansible_collections.baremetal.kmod.plugins.module_utils._transaction.kernel_steps import Load, Unload
from hypothesis import given
from hypothesis import strategies as st

KEY, KERNEL, NAMES = "default/driver", "6.1.0", "abcdef"


@st.composite
def builds(draw):
    """A module's build ID follows from its dependencies and a revision, as a real one's does from its code."""
    files = {}
    for index, name in enumerate(NAMES):
        depends = tuple(sorted(draw(st.sets(st.sampled_from(NAMES[:index]), max_size=2)))) if index else ()
        identity = f"{name}{''.join(depends)}{draw(st.integers(0, 1))}"
        files[name] = ModuleFile(Blob(identity, 1), identity, f"{KERNEL} SMP", "x86_64", depends)
    settings = Settings(modules=(*draw(st.lists(st.sampled_from(NAMES[:-1]), unique=True, max_size=2)), NAMES[-1]))
    needed = specs_of(Build(settings, Payload(files)))
    return Build(settings, Payload({name: files[name] for name in needed}))


def observation(build):
    files = build.payload.modules
    holders = {name: tuple(other for other in files if name in files[other].depends) for name in files}
    return Observed(
        KERNEL,
        "x86_64",
        kernels=(KERNEL,),
        loaded={name: Loaded(files[name].build_id, holders[name], len(holders[name])) for name in specs_of(build)},
        state=State({KEY: Record({KERNEL: build})}, proven=(build.effect(KERNEL),)),
        session=Session(running={KEY: build}),
        intact=tuple(blob.digest for blob in build.payload.blobs()),
    )


@given(builds(), builds())
def test_the_kernel_accepts_every_step_of_a_plan_and_of_its_undo(old, new):
    files = {file.build_id: file for build in (old, new) for file in build.payload.modules.values()}
    kernel = {name: file.build_id for name, file in old.payload.modules.items()}

    def load(spec):
        assert spec.name not in kernel and set(files[spec.build_id].depends) <= set(kernel)
        kernel[spec.name] = spec.build_id

    def unload(name):
        del kernel[name]
        assert not any(name in files[one].depends for one in kernel.values())

    (goals,) = grouped_goals([DesiredDriver(KEY, builds={KERNEL: new})], observation(old))
    steps = [step for step in plan(goals, observation(old), Policy()).steps if isinstance(step, (Load, Unload))]
    for step in steps:
        load(step.spec) if isinstance(step, Load) else unload(step.name)
    assert kernel == {name: file.build_id for name, file in new.payload.modules.items()}
    for step in reversed(steps):
        unload(step.spec.name) if isinstance(step, Load) else load(step.restore)
    assert kernel == {name: file.build_id for name, file in old.payload.modules.items()}


@given(builds())
def test_an_observation_crosses_the_link_whole(build):
    assert decode(Observed, json.loads(dumps(observation(build)))) == observation(build)


@given(st.integers(-(2**63), 2**64), st.sampled_from(["{}", "{:#x}", "{:#X}"]))
def test_a_number_equals_what_sysfs_shows_however_it_is_written(number, form):
    assert same_value(form.format(number), str(number))
    assert not same_value(form.format(number + 1), str(number))


@given(st.text(st.characters(exclude_characters='"'), max_size=20), st.text(max_size=20))
def test_a_value_survives_spelling_and_any_two_texts_can_be_compared(value, other):
    assert values_of([spell("a-b", value)]) == {"a_b": value}
    assert same_value(value, value) and same_value(value, other) in (True, False)
