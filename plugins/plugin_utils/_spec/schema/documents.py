"""YAML text to documents whose fields know their lines, within limits."""

import ast
import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import yaml

from .problems import Field, Findings, Problem, Steps, shown

MOST_DEPTH = 64
MOST_VALUES = 250_000  # in one file, with every alias written out
TOO_DEEP = f"is nested more than {MOST_DEPTH} deep"
TOO_MANY = f"has more than {MOST_VALUES} values, counting each alias as what it stands for"
_CHARACTERS_TO_A_VALUE = 64
_LONGEST_NUMBER = 100

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CAUSES = {
    "\t": "; YAML cannot be indented with tabs",
    "\xa0": "; there is a no-break space on or just above this line",
    "```": "; remove the Markdown fence around it",
    "{{": "; manifests are not templates, so render it first",
}


class _Constructor(yaml.constructor.SafeConstructor):
    """Dates, a lone '=' and such as 52:54:00:12:34:56 stay text, as they do for Kubernetes."""

    def construct_number(self, node: Any) -> Any:
        text = self.construct_yaml_str(node)
        if ":" in text or len(text) > _LONGEST_NUMBER:
            return text
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


for _tag in ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float"):
    _Constructor.add_constructor(_tag, _Constructor.construct_number)  # type: ignore[type-var]
for _tag in ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value", "!unsafe"):
    _Constructor.add_constructor(_tag, _Constructor.construct_yaml_str)  # type: ignore[type-var]


@dataclass(frozen=True)
class RepeatedKey:
    key: str
    first_line: int
    line: int
    last_line: int  # of its value

    def problem(self, file: str) -> Problem:
        hint = "; is a --- missing between two documents?" if self.key in ("apiVersion", "kind") else ""
        return Problem(file, self.line, shown(self.key), f"duplicate key, first given on line {self.first_line}{hint}")


def read_documents(
    text: str, file: str, findings: Findings, root: str = "", vaulted: bool = False
) -> list[Field] | None:
    """The documents that are not empty, or None if the text cannot be read as YAML."""
    text = re.sub("(?m)^\ufeff", "", text)  # also where files were joined with cat
    try:
        documents = []
        for node in compose(text):
            findings.errors.extend(repeated.problem(file) for repeated in repeated_keys(node))
            if (value := _construct(node)) is not None:
                locate, spell = functools.partial(_locate, file, node), functools.partial(_spell, node)
                documents.append(Field(value, findings, locate, root, spell=spell, vaulted=vaulted))
    except yaml.MarkedYAMLError as error:
        findings.errors.append(_syntax_problem(error, text, file))
    except (yaml.YAMLError, UnicodeError):
        control = re.search("[^\t\n\r -~\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]", text)
        line = text.count("\n", 0, control.start()) + 1 if control else None
        findings.errors.append(Problem(file, line, "", "holds a control character, which YAML does not allow"))
    else:
        return documents
    return None


def compose(text: str) -> list[yaml.Node]:
    if re.match(r"\s*[\[{]", text):
        text = _json_as_yaml(text)
    _check_limits(text)
    return list(yaml.compose_all(text, _Loader))


def number_in(text: str) -> int | float | None:
    """What Ansible makes of an unquoted word, if that is a number: by YAML's rules, or by those of JSON and INI."""
    if len(text) <= _LONGEST_NUMBER and re.fullmatch(r"[-+.0-9][\w.:+-]*", text):
        for parse in (yaml.safe_load, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, yaml.YAMLError):
                if type(number := parse(text)) in (int, float):
                    return cast(float, number)
    return None


def size_of_text(text: str) -> int:
    return 1 + len(text) // _CHARACTERS_TO_A_VALUE


def mappings_in(root: yaml.Node) -> Iterator[yaml.Node]:
    pending, visited = [root], set()
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.ScalarNode) or id(node) in visited:
            continue
        visited.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)
        else:
            pending.extend(value for __, value in node.value)
            yield node


def repeated_keys(root: yaml.Node) -> Iterator[RepeatedKey]:
    for node in mappings_in(root):
        lines: dict[str, int] = {}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in lines:
                    yield RepeatedKey(key.value, lines[key.value], _line(key), value.end_mark.line + 1)
                lines.setdefault(key.value, _line(key))


def _json_as_yaml(text: str) -> str:
    """YAML has neither JSON's surrogate pairs, nor objects in a row as jq prints them. Lines keep their numbers."""

    def whole(escape: re.Match[str]) -> str:
        return f"\\U{ord(bytes.fromhex(escape[1] + escape[2]).decode('utf-16-be')):08x}" if escape[1] else escape[0]

    text = re.sub(r"\\\\|\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})", whole, text)
    return re.sub(r"(?<=\})(\s*\n)(?=\{)", r"\1--- ", text)


def _check_limits(text: str) -> None:
    """Done on the stream of events, since building the tree is what deep nesting or an alias bomb would break."""
    count = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    events: Iterator[Any] = yaml.parse(text, _Loader)
    for event in events:
        mark = event.start_mark
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = size_of_text(event.value)
            count += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MOST_VALUES  # until it closes, an alias to it would never end
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
        if len(opened) > MOST_DEPTH:
            raise _LimitError(problem=TOO_DEEP, problem_mark=mark)
        if count > MOST_VALUES:
            raise _LimitError(problem=TOO_MANY, problem_mark=mark)


class _LimitError(yaml.MarkedYAMLError):
    pass


def _construct(node: yaml.Node) -> Any:
    try:
        return _Constructor().construct_document(node)
    except (ValueError, LookupError, RecursionError):
        problem = "this document has a malformed number or tagged value"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    """Without PyYAML's excerpt of the line, which may hold a secret."""
    index = error.problem_mark.line if error.problem_mark else 0
    if isinstance(error, _LimitError):
        return Problem(file, index + 1, "", str(error.problem))
    if "'!vault'" in str(error.problem):
        return Problem(file, index + 1, "", "a !vault value cannot be read here; encrypt the whole file instead")
    lines = "".join(text.splitlines()[max(index - 1, 0) : index + 1])
    cause = next((cause for sign, cause in _CAUSES.items() if sign in lines), "")
    began = error.context_mark.line if error.context_mark else index
    context = f" ({error.context} from line {began + 1})" if began != index else ""
    return Problem(file, index + 1, "", f"not valid YAML: {shown(error.problem)}{context}{cause}")


def _locate(file: str, node: yaml.Node, steps: Steps) -> tuple[str, int]:
    return file, _descend(node, steps)[1]


def _spell(root: yaml.Node, steps: Steps) -> str:
    node = _descend(root, steps)[0]
    return str(node.value) if isinstance(node, yaml.ScalarNode) else ""


def _descend(node: yaml.Node, steps: Steps) -> tuple[yaml.Node, int]:
    """The deepest node that `steps` lead to, and the line of its key."""
    line = _line(node)
    for step in steps:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = _line(node)
            continue
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        pair = next((pair for pair in reversed(pairs) if pair[0].value == str(step)), None)
        if pair is None:
            break
        line, node = _line(pair[0]), pair[1]
    return node, line


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
