"""A build's log as it may be shown: now and then while it runs, and its end if it fails."""

import base64
import contextlib
import re
from collections.abc import Callable

from ....module_utils._errors import KmodError
from ..._cluster.api.redaction import redacted
from ..._images.building.request import BUILDAH_MISSING, BuildRequest, hint_for
from ..._models.progress import Say, reporting_progress

LINES = 30
_LONGEST_LINE = 300
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class BuildLog:
    def __init__(self, subject: str, request: BuildRequest, say: Say) -> None:
        self._subject, self._say = subject, say
        values = (value for entries in request.secrets.values() for value in entries.values())
        self._secrets = {"kind": "Secret", "data": [base64.b64encode(value).decode() for value in values]}

    def shown(self, latest: Callable[[], str] = str) -> contextlib.AbstractContextManager[None]:
        """`latest` gives the end of the log so far. It is called from another thread."""
        return reporting_progress(
            self._say, f"{self._subject} has been building", lambda: "".join(self._lines(latest())[-1:])
        )

    def failure(self, what: str, log: str) -> KmodError:
        lines = self._lines(log)[-LINES:]
        if BUILDAH_MISSING in lines:
            return KmodError(f"{BUILDAH_MISSING}; install the buildah package there")
        end = "".join(f"\n  {line}" for line in lines)
        ending = f" Its log ends:{end}" if lines else ""
        return KmodError("\n".join(filter(None, (f"{what}.{ending}", hint_for(end)))))

    def _lines(self, log: str) -> list[str]:
        lines = redacted(_ESCAPES.sub("", log), [self._secrets]).expandtabs(4).splitlines()
        return ["".join(filter(str.isprintable, line))[:_LONGEST_LINE].rstrip() for line in lines if line.strip()]


def timed_out(seconds: int) -> str:
    return f"the build was stopped after {seconds} s (kernel_modules_build_timeout)"
