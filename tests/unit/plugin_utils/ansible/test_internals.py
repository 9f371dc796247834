"""Ansible's private interfaces are used in one module, and tests/packaging calls all of that module."""

import ast
import re

from ansible.plugins.action import ActionBase

from tests.lab.host import ROOT

INTERNALS = ROOT / "plugins/plugin_utils/_ansible/internals.py"
DOCUMENTED = re.compile(r"ansible\.(errors|module_utils|utils\.display)\b")
OF_ACTIONS = {*dir(ActionBase), *vars(type("Any", (ActionBase,), {"run": None})(*[None] * 5))}
UNDOCUMENTED = {"get_play", "get_ds", "get_path", "get_variable_manager", "untemplated_args"}


def private_uses(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (".".join(filter(None, (getattr(node, "module", ""), alias.name))) for alias in node.names)
            if not getattr(node, "level", 0):
                yield from (name for name in names if name.split(".")[0] == "ansible" and not DOCUMENTED.match(name))
        elif isinstance(node, ast.Attribute):
            is_own = ast.unparse(node.value) == "self" and node.attr not in OF_ACTIONS
            if node.attr in UNDOCUMENTED or (re.match("_[^_]", node.attr) and not is_own):
                yield node.attr


def test_no_other_file_uses_a_private_interface():
    folders = ("action", "filter", "plugin_utils/_ansible")  # test_structure.py keeps Ansible out of the others
    files = [file for folder in folders for file in (ROOT / "plugins" / folder).glob("*.py") if file != INTERNALS]
    assert [(file.name, use) for file in files for use in private_uses(file.read_text())] == []


def test_a_private_use_is_noticed():
    source = "from ansible import context\nself._task\nrole._uuid\ntask.get_ds()\nself._own\nimport ansible.errors"
    assert sorted(private_uses(source)) == ["_task", "_uuid", "ansible.context", "get_ds"]


def test_the_probe_calls_every_function():
    names = re.findall(r"(?m)^(?:    )?def ([a-z]\w+)", INTERNALS.read_text())
    probe = (ROOT / "tests/packaging/probe.py").read_text()
    assert names and [name for name in names if not re.search(rf"\b(self|internals)\.{name}\b", probe)] == []
