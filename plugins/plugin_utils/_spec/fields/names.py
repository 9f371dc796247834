"""The kinds of name that both forms use."""

import posixpath

from ....module_utils._kernel.names import is_module_name, name_of_file, normalize
from ..schema.problems import Field, shown
from ..schema.types import Choice, MapOf, RecordOf, Text

# The longest label that is named for a driver adds 22 characters, and a label's name may have 63.
LONGEST_NAME_AND_NAMESPACE = 41

_PART = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_LABEL_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


def module_name(text: str) -> str:
    if text.startswith("-"):
        raise ValueError(f"'{shown(text)}' looks like a flag, not a module's name")
    if name := name_of_file(text):
        raise ValueError(f"'{shown(text)}' is a file; give the module's name, {shown(name)}")
    if not is_module_name(text):
        raise ValueError(f"'{shown(text)}' is not one module's name: up to 55 letters, digits, '_' and '-'")
    return normalize(text)


def printable(text: str) -> str:
    if not text.isprintable():
        unseen = next(character for character in text if not character.isprintable())
        raise ValueError("holds a newline" if unseen == "\n" else f"holds the invisible character {unseen!a}")
    return text


def folder_in_image(text: str) -> str:
    if ".." in printable(text).split("/"):
        raise ValueError(f"'{shown(text)}' has a '..'; give the path from the image's root")
    return posixpath.normpath("/" + text.lstrip("/"))


def check_length(name: str, namespace: str, field: Field) -> None:
    if len(name) + len(namespace) > LONGEST_NAME_AND_NAMESPACE:
        field.error(
            f"name and namespace have {len(name) + len(namespace)} characters together; "
            f"the Node labels have room for {LONGEST_NAME_AND_NAMESPACE}"
        )


OBJECT_NAME = Text(
    rf"(?=.{{1,253}}$){_PART}(?:\.{_PART})*",
    "a Kubernetes name: lower-case letters, digits, '-' and '.', with a letter or digit at each end",
)
REFERENCE = RecordOf({"name": OBJECT_NAME}).then(lambda section: section.get("name"))
DNS_LABEL = Text(
    rf"(?=.{{1,63}}$){_PART}",
    "a DNS label: up to 63 lower-case letters, digits and '-', with a letter or digit at each end",
)
LABEL_TEXT = Text(_LABEL, f"fit for a Node label: {_LABEL_RULE}")
LABEL_VALUE = Text(f"(?:{_LABEL})?", f"a label value: {_LABEL_RULE}", empty=True)
LABEL_KEY = Text(
    rf"(?:(?=[^/]{{1,253}}/){_PART}(?:\.{_PART})*/)?{_LABEL}",
    f"a label key: an optional domain and '/', then {_LABEL_RULE}",
)
SELECTOR = MapOf(LABEL_KEY, LABEL_VALUE)
MODULE_NAME = Text().then(module_name)
FOLDER_IN_IMAGE = Text().then(folder_in_image)
PULL_POLICY = Choice(("Always", "IfNotPresent", "Never"))
