"""The collection's public surface, one fact a line. `python -m tests.unit.promises.surface` prints it."""

import contextlib
import inspect
import json
import re
from unittest import mock

import jinja2.meta
import jinja2.nativetypes
import yaml

from tests.lab.host import ROOT
from tests.unit.manual.pages import FILTERS, MODULES, PLAYBOOKS, VARIABLES, plugin
from tests.unit.promises import internals

REQUIRED = " is required"
_JINJA = jinja2.nativetypes.NativeEnvironment()


def surface() -> set[str]:
    return {*_playbooks(), *_roles(), *_modules(), *_filters(), *_action_groups(), *_input_fields()}


def breaks(before, now) -> list[str]:
    """What a user of `before` would miss in `now`, and what that user would now have to give."""
    gone = {f"gone: {fact}" for fact in before - now if not fact.endswith(REQUIRED)}
    # A required option of a module that is itself new troubles nobody.
    demanded = (fact for fact in now - before if fact.endswith(REQUIRED))
    return sorted(gone | {f"new: {fact}" for fact in demanded if fact.rpartition(" > ")[0] in before})


def _playbooks():
    yield from (f"playbook {name}" for name in PLAYBOOKS)
    yield from (f"variable {name}" for name in VARIABLES)
    for file in (*ROOT.glob("playbooks/**/*.yml"), *ROOT.glob("roles/*/tasks/**/*.yml")):
        # The other registered names only carry data from one task of a role to the next.
        results = re.findall(r"register: (\w+_result|kernel_modules_preflight)$", file.read_text(), re.MULTILINE)
        yield from (f"result {name}" for name in results)


def _roles():
    for role in ROOT.glob("roles/*"):
        for name, entry in _load(role / "meta/argument_specs.yml")["argument_specs"].items():
            if (role / f"tasks/{name}.yml").exists():
                yield from _options(f"role {role.name} {name}", entry["options"])
        for name, default in _load(role / "defaults/main.yml").items():
            yield from _default(f"variable {name}", default)


def _default(subject, default):
    """A template counts by its value and by the variables that it follows, so it may be spelt another way."""
    if isinstance(default, str) and "{{" in default:
        followed = jinja2.meta.find_undeclared_variables(_JINJA.parse(default))
        yield from (f"{subject} follows {name}" for name in followed)
        default = _JINJA.from_string(default).render(inventory_hostname="HOST")
    yield f"{subject} defaults to {json.dumps(default)}"


def _modules():
    for name in MODULES:
        module = plugin(f"modules.{name}")
        if not yaml.safe_load(module.DOCUMENTATION)["short_description"].startswith("Internal."):
            yield from _options(f"module {name}", _argument_spec(name, module))
            yield from _returns(f"module {name} returns", yaml.safe_load(getattr(module, "RETURN", "")))


def _argument_spec(name, module):
    """What the code accepts, whatever its documentation says."""
    if (ROOT / f"plugins/action/{name}.py").exists():
        return plugin(f"action.{name}").ActionModule.ARGUMENTS
    with (
        mock.patch.object(module, "AnsibleModule", side_effect=SystemExit) as declared,
        contextlib.suppress(SystemExit),
    ):
        module.main()
    return declared.call_args.kwargs["argument_spec"]


def _options(owner, options):
    yield owner
    for name, option in options.items():
        subject = f"{owner} > {name}"
        yield from _options(subject, option.get("options", {}))
        yield from (f"{subject} has the alias {alias}" for alias in option.get("aliases", ()))
        yield from (f"{subject} may be {json.dumps(choice)}" for choice in option.get("choices", ()))
        if option.get("default") is not None:
            yield from _default(subject, option["default"])
        if option.get("required"):
            yield subject + REQUIRED


def _returns(owner, values):
    for name, value in (values or {}).items():
        yield f"{owner} > {name}"
        yield from _returns(f"{owner} > {name}", value.get("contains"))


def _filters():
    for file in FILTERS:
        module = plugin(f"filter.{file}")
        for name, function in module.FilterModule().filters().items():
            yield f"filter {name}"
            for place, argument in enumerate(list(inspect.signature(function).parameters.values())[1:], 1):
                subject = f"filter {name} > argument {place}, {argument.name}"
                yield from [subject, *[subject + REQUIRED] * (argument.default is argument.empty)]
            yield from _returns(f"filter {name} returns", yaml.safe_load(module.RETURN))


def _action_groups():
    public = set(_modules())
    for group, members in _load(ROOT / "meta/runtime.yml")["action_groups"].items():
        yield from (f"action group {group} > {name}" for name in members if f"module {name}" in public)


def _input_fields():
    native = json.loads((ROOT / "schemas/kernel_modules.json").read_text())["properties"]
    for name, schema in {**native, **internals.input_schemas()}.items():
        yield from _fields(f"input {name}", schema)


def _fields(subject, schema):
    if not isinstance(schema, dict):
        return
    yield subject
    yield from (f"{subject} may be {json.dumps(choice)}" for choice in schema.get("enum", ()))
    yield from (f"{subject} > {name}{REQUIRED}" for name in schema.get("required", ()))
    for name, field in schema.get("properties", {}).items():
        yield from _fields(f"{subject} > {name}", field)
    for inner in (schema.get("items"), schema.get("additionalProperties"), *schema.get("anyOf", ())):
        yield from _fields(subject, inner)


def _load(file):
    return yaml.load(file.read_text(), yaml.CSafeLoader)


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
