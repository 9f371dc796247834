"""Which drivers are for a node, by its facts and by its Node or the labels that stand in for one."""

from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._errors import KmodError
from ... import _spec
from .node_lookup import NodeLookup


def selection_on(
    driver: _spec.Driver, facts: Mapping[str, Any], node_lookup: NodeLookup, labels: Mapping[str, str]
) -> _spec.Selection:
    """Without a cluster, the node has `labels` and those that its facts give."""
    selection = _spec.select(driver, facts, None, None)
    if selection.answer != "unknown" or node_lookup.error:
        return selection
    return _spec.select(
        driver, facts, labels_of(facts, node_lookup, labels), node_lookup.node.taints if node_lookup.node else ()
    )


def labels_of(facts: Mapping[str, Any], node_lookup: NodeLookup, labels: Mapping[str, str]) -> Mapping[str, str]:
    """Empty if the Node could not be read."""
    if node_lookup.node:
        return node_lookup.node.labels
    return {} if node_lookup.error else {**_spec.node_labels(facts), **labels}


def loading(spec: _spec.Spec) -> list[_spec.Driver]:
    return [driver for driver in spec.drivers if driver.loader and driver.state == "present"]


def loading_on(
    spec: _spec.Spec, facts: Mapping[str, Any], node_lookup: NodeLookup, labels: Mapping[str, str]
) -> Iterator[_spec.Driver]:
    """Those that select this node. One that a taint or a version label holds back is wanted later, so it counts."""
    for driver in loading(spec):
        selection = selection_on(driver, facts, node_lookup, labels)
        if selection.answer == "unknown":
            raise KmodError(f"{driver.name}: {selection.reason}: {node_lookup.error}")
        if selection.answer != "no":
            yield driver
