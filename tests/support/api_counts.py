"""The API server's own count of what it was asked."""

import re
from collections import Counter

_LINE = re.compile(r'^apiserver_request_total\{.*resource="(\w+)".*verb="([A-Z]+)".*\} (\d+)$', re.M)
_LISTED = re.compile(r'^apiserver_response_sizes_sum\{.*resource="nodes".*verb="LIST".*\} (\S+)$', re.M)
# The server looks after other resources by itself, all the time.
_OURS = ("nodes", "events", "configmaps", "daemonsets", "pods", "secrets")


def api_requests(cluster) -> Counter:
    """Counts such as {"LIST nodes": 2}, since the server started. Subtract two to see what lay between."""
    counts = Counter()
    for resource, verb, number in _LINE.findall(cluster.request("GET", "/metrics")):
        if verb != "WATCH" and (resource in _OURS or (resource == "namespaces" and verb in ("PATCH", "APPLY"))):
            counts[f"{verb} {resource}"] += int(number)
    return counts


def listed_bytes(cluster) -> float:
    """Of all the lists of Nodes that it has sent."""
    return sum(map(float, _LISTED.findall(cluster.request("GET", "/metrics"))))


def writes(counts) -> int:
    return sum(number for name, number in counts.items() if not name.startswith(("GET", "LIST")))
