"""The base of the action plugins: arguments in, result out."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.utils.display import Display

from ...module_utils._errors import KmodError
from .. import _cluster, _spec
from .._images import Bundle, Images
from .._jobs.apply.link import UnreachableError
from .._models.option import ArgumentSpec
from .._models.plain import plain
from .._models.text import as_ascii, is_vaulted
from .bundles import as_input, open_bundle
from .calls import CALL_KEY, OUR_PLAYBOOKS, call_of, is_ours
from .hosts import has_chosen_host
from .internals import AnsibleAction, command_line, id_of, role_of, run_folder
from .misspellings import misspellings
from .results import as_failure
from .sources import Sources, locator
from .surveys import as_meant
from .variables import evaluated, task_arguments, with_variables


class Action(AnsibleAction):
    ARGUMENTS: ClassVar[ArgumentSpec] = {}

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        # This is a fork. A collection would write to every object that it inherited, and so copy all their pages.
        gc.freeze()
        result = {**super().run(tmp, task_vars), "changed": False}
        self.variables = task_vars or {}
        self.given: dict[str, Any] = plain(self.task.args)
        if self.task.register and is_ours(self.task):
            result[CALL_KEY] = self.call
        try:
            if not has_chosen_host(self):
                return {**result, "skipped": True, "msg": "The host is not in kernel_modules_hosts."}
            for warning in misspellings(self.variables):
                Display().warning(warning)
            self.given = task_arguments(self.task.args, self.written_arguments(), self.variables, self.sources)
            self.given = with_variables(self.given, self.ARGUMENTS, self.variables, self.templar, self.sources)
            return {**result, **self.perform(self.checked(self.given))}
        except KmodError as error:
            return {**result, **self.refusal(error)}

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def refusal(self, error: KmodError) -> dict[str, Any]:
        return as_failure(str(error), isinstance(error, UnreachableError))

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A blank counts as not given, which is how a role's default or an empty form field arrives."""
        checked = ArgumentSpecValidator(self.ARGUMENTS).validate(as_meant(arguments, self.ARGUMENTS))
        if checked.error_messages:
            raise KmodError(f"{self.task.action}: {'; '.join(checked.error_messages)}")
        return dict(checked.validated_parameters)

    @property
    def search(self) -> list[Path]:
        """Where a relative path is looked for: beside the user's playbook, then in the working directory."""
        # Inside one of our playbooks, the one that imported it is known only from the command line.
        named = [Path(name).absolute().parent for name in command_line("args") or () if os.path.isfile(name)]
        folders = (self.playbook_folder(), *named, Path.cwd())
        return list(dict.fromkeys(folder for folder in folders if folder.resolve() != OUR_PLAYBOOKS))

    def find(self, option: str, path: str) -> Path:
        candidates = [folder / os.path.expanduser(path) for folder in self.search]
        found = next((candidate for candidate in candidates if candidate.exists()), None)
        if found is None:
            raise KmodError(f"{option}: there is no {' or '.join(dict.fromkeys(map(str, candidates)))}")
        return found

    def destination(self, path: str | None) -> Path | None:
        """Where a file is written. A relative path starts beside the user's playbook."""
        return self.search[0] / path if path else None

    def play_path(self, subject: str) -> Path:
        """A temporary path that the play's forks share."""
        return run_folder() / f"{subject}-{id_of(self.play)}"

    def call_path(self, subject: str) -> Path:
        """Like `play_path`, but for one call of a role or a module."""
        return self.play_path(f"{subject}-{self.call}")

    @cached_property
    def call(self) -> str:
        return call_of(self.task)

    @property
    def rollout_path(self) -> Path:
        """A loop may call the role twice with one item. Ansible loads it anew each time, which tells the two apart."""
        return self.call_path(f"rollout-{id_of(role_of(self.task))}")

    @cached_property
    def sources(self) -> Sources:
        inventories, extra_vars = self.variables.get("ansible_inventory_sources"), command_line("extra_vars")
        return Sources(self.read, self.loaded_files(), inventories or (), extra_vars or ())

    def values_of(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of these variables that are defined."""
        written = {name: self.variables[name] for name in names if name in self.variables}
        return dict(evaluated(written, self.variables, self.templar))

    def load_spec(
        self, arguments: dict[str, Any], environment: dict[str, str] | None = None, *, modules_optional: bool = False
    ) -> _spec.Spec:
        def fetch(namespace: str, name: str) -> list[dict[str, Any]]:
            client = self.connect(arguments, environment)
            if client is None:
                raise KmodError("no cluster was asked for; set kernel_modules_kubeconfig")
            return _cluster.read_modules(client, namespace, name)

        return _spec.load(
            arguments["manifests"],
            arguments["drivers"],
            arguments["overrides"],
            self.search,
            self.read,
            self._locator("drivers", "kernel_modules_list"),
            self._locator("overrides", "kernel_modules_overrides"),
            fetch,
            as_input(self.bundle(arguments)),
            modules_optional=modules_optional,
        )

    def bundle(self, arguments: dict[str, Any]) -> Bundle | None:
        if not arguments.get("bundle"):
            return None
        return open_bundle(self.find("bundle", arguments["bundle"]), arguments["bundle_sha256"])

    def _locator(self, option: str, variable: str) -> Callable[[tuple[str | int, ...]], tuple[str, int] | None]:
        """ansible-core 2.18 loses a value's file and line in templating, so the role's variable is asked instead."""
        written = self.untemplated_argument(option).removeprefix("{{ ").split()[:1]
        if self.given.get("from_variables") and option not in self.task.args:
            return locator(self.variables.get(variable.replace("kernel_modules", self.given["from_variables"])))
        return locator(self.variables.get(variable) if written == [variable] else self.task.args.get(option))

    def images(self, arguments: dict[str, Any]) -> Images:
        auth_file, ca_file = (
            str(self.find(name, arguments[name])) if arguments[name] else None
            for name in ("registry_auth_file", "registry_ca_file")
        )
        cache = self.destination(arguments["cache_dir"])
        policy = arguments["signature_policy"] and self.find("signature_policy", arguments["signature_policy"])
        bundle, refresh, say = self.bundle(arguments), arguments["refresh"], Display().display
        return Images(
            cache, auth_file, ca_file, refresh, bundle=bundle, signature_policy=policy, read=self.read, say=say
        )

    def connect(self, arguments: dict[str, Any], environment: dict[str, str] | None = None) -> _cluster.Client | None:
        given = self.environment() if environment is None else environment
        return _cluster.connect(arguments, {**os.environ, **given}, self.search, self.read)

    def read(self, path: Path) -> bytes:
        content = path.read_bytes()
        if not is_vaulted(content):
            return content
        try:
            return self.decrypt(as_ascii(content).strip())
        except AnsibleError as error:
            raise KmodError(f"it is encrypted with Ansible Vault: {error.message}") from None
