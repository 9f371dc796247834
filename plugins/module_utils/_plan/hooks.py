"""Which of the user's commands a change runs."""

from __future__ import annotations

from typing import Iterable, Mapping

from .._store.state import Build, name_of
from .._transaction.kernel_steps import HealthCheck, Hook
from .._transaction.steps import Step


def post_load_is_new(old: Build | None, new: Build) -> bool:
    return old is not None and old.settings.post_load != new.settings.post_load


def before_unloading(
    keys: Iterable[str], old: Mapping[str, Build], new: Mapping[str, Build], leaving: list[str]
) -> list[Hook]:
    steps = []
    for key in reversed(list(keys)):
        builds = [build for build in (new.get(key), old.get(key)) if build]
        if any(build.claims() & set(leaving) for build in builds):
            # The new commands come first, so that adding a pre_unload can free a module that is in use.
            commands = next((build.settings.pre_unload for build in builds if build.settings.pre_unload), ())
            opposite = old[key].settings.post_load if key in old else ()
            if commands and not opposite:
                opposite = builds[0].settings.post_load
            if commands or opposite:
                steps.append(Hook(name_of(key), "pre_unload", commands, opposite))
    return steps


def after_loading(new: Mapping[str, Build], started: list[str], unchecked: list[str], changed: list[str]) -> list[Step]:
    steps: list[Step] = []
    for key, build in new.items():
        settings = build.settings
        opposite = settings.pre_unload if key in started else ()
        if key in unchecked and (settings.post_load or opposite):
            steps.append(Hook(name_of(key), "post_load", settings.post_load, opposite))
    for key, build in new.items():
        if build.settings.health_check and key in (*unchecked, *changed):
            steps.append(HealthCheck(name_of(key), build.settings.health_check))
    return steps
