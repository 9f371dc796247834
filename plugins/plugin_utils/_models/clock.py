"""The time as Kubernetes and the reports write it."""

import time


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
