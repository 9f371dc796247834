"""What a change would do to those who use a node's devices."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...module_utils._drivers.goals import Goal, Wish, goal_of
from ...module_utils._drivers.kernel_steps import Unload
from ...module_utils._drivers.observed import Observed
from ...module_utils._drivers.plan import Policy, grouped_goals, has_work, plan
from ...module_utils._drivers.standing import running_build
from ...module_utils._errors import KmodError


@dataclass(frozen=True)
class Impact:
    """Drivers, by key."""

    stops: tuple[str, ...] = ()  # their devices go away, for a while or for good
    starts: tuple[str, ...] = ()
    reboot: bool = False

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.stops, *self.starts)))


def involved(wishes: Sequence[Wish], observed: Observed, policy: Policy) -> list[str]:
    """The drivers that may be touched, with those that share a module with them."""
    busy = [wish for wish in wishes if wish.key in observed.state.pending or has_work([wish], observed, policy)]
    try:
        return [goal.key for goals in grouped_goals(busy, observed) for goal in goals]
    except KmodError:
        return [wish.key for wish in busy]


def impact_of(
    wishes: Sequence[Wish], observed: Observed, policy: Policy, may_reboot: bool, plugged: Collection[str] = ()
) -> Impact:
    """`observed` must have been made with the wishes in view. The `plugged` drivers have a plugin for each version."""
    stops: list[str] = []
    starts: list[str] = []
    at_boot: list[str] = []
    for goals in grouped_goals(wishes, observed):
        change = plan(goals, observed, policy)
        leaving = {step.name for step in change.steps if isinstance(step, Unload)}
        starts += change.loads
        for goal in goals:
            builds = filter(None, (goal.run, *observed.builds_of(goal.key)))
            if any(leaving & build.claims() for build in builds):
                stops.append(goal.key)
            elif goal.key in plugged and not change.deferred and _changes_version(goal, observed):
                stops.append(goal.key)
                starts.append(goal.key)
            if change.deferred and may_reboot and not goal.keeps_pending:
                at_boot.append(goal.key)
    starts += [wish.key for wish in wishes if wish.key in at_boot and goal_of(wish, observed).run]
    return Impact((*stops, *at_boot), tuple(starts), bool(at_boot))


def _changes_version(goal: Goal, observed: Observed) -> bool:
    running = running_build(goal.key, observed)
    return bool(running and goal.run and running.version != goal.run.version)
