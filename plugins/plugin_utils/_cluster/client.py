"""Requests to the API server as plain JSON, retried within a deadline."""

from __future__ import annotations

import json
import random
import ssl
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from ...module_utils._errors import KmodError
from . import library

Object = dict[str, Any]

PAGE_SIZE = 500
_JSON = "application/json"
_METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{_JSON}"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"
_METHODS = {"get": "GET", "list": "GET", "create": "POST", "patch": "PATCH"}
_LONGEST_ATTEMPT = 15.0


class NotFoundError(KmodError):
    """The object does not exist."""


class ConflictError(KmodError):
    """The object changed since it was read, so the write must be worked out anew."""


class _ExistsError(KmodError):
    pass


class _PassingError(Exception):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Ref:
    """An object or a collection of the core API group."""

    resource: str
    name: str = ""
    namespace: str = ""

    @property
    def path(self) -> str:
        parts = [*(("namespaces", self.namespace) if self.namespace else ()), self.resource, self.name]
        return "/api/v1/" + "/".join(quote(part, safe="") for part in parts if part)

    def __str__(self) -> str:
        where = f" in namespace {self.namespace}" if self.namespace else ""
        return (f"{self.resource}/{self.name}" if self.name else self.resource) + where


class Backoff:
    """Growing, jittered pauses that end at a deadline."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._step = 0.1

    @property
    def remaining(self) -> float:
        return self._deadline - time.monotonic()

    def pause(self, at_least: float = 0) -> bool:
        """False, at once, if there is no time for another attempt."""
        remaining = self.remaining
        if remaining <= at_least:
            return False
        time.sleep(min(remaining, max(at_least, self._step * random.uniform(0.5, 1))))
        self._step = min(self._step * 2, 3)
        return True


class Client:
    """Safe to share between threads."""

    def __init__(self, configuration: Any, pool: Any, headers: Sequence[tuple[str, str]], timeout: float) -> None:
        self.timeout = timeout
        self._configuration = configuration
        self._pool = pool
        self._headers = headers
        self._url = library.urllib3.util.parse_url(configuration.host)._replace(auth=None).url
        self._last_answer = 0.0
        self._down = False

    def get(self, ref: Ref, *, metadata_only: bool = False) -> Object:
        return self._request("get", ref, accept=_METADATA if metadata_only else _JSON)

    def list_metadata(self, ref: Ref) -> Iterator[Object]:
        query: dict[str, Any] = {"limit": PAGE_SIZE}
        while query.get("continue") != "":
            page = self._request("list", ref, accept=_METADATA_LIST, query=query)
            for item in page.get("items") or ():
                item["metadata"].pop("managedFields", None)
                yield item["metadata"]
            query["continue"] = page["metadata"].get("continue") or ""

    def create(self, ref: Ref, body: Object) -> bool:
        """False if an object of that name was there already."""
        try:
            self._request("create", ref, body=body)
        except _ExistsError:
            return False
        return True

    def patch_metadata(self, ref: Ref, metadata: Object) -> Object:
        """A merge patch. With a resourceVersion in it, it raises ConflictError unless the object is still that."""
        patched: Object = self._request("patch", ref, accept=_METADATA, body={"metadata": metadata})["metadata"]
        return patched

    def _request(
        self, verb: str, ref: Ref, *, accept: str = _JSON, body: Object | None = None, query: Object | None = None
    ) -> Object:
        url = self._url + ref.path + (f"?{urlencode(query)}" if query else "")
        started = time.monotonic()
        # Once the server is known to be down, a thousand Nodes must not each wait out the deadline.
        backoff = Backoff(0 if self._down else self.timeout)
        while True:
            try:
                return self._read(verb, ref, self._send(verb, url, accept, body, backoff.remaining))
            except _PassingError as error:
                if not backoff.pause(error.retry_after):
                    self._down = self._last_answer < started
                    raise self._error(verb, ref, f"{error}; gave up (api_timeout is {self.timeout:g} s)") from None

    def _send(self, verb: str, url: str, accept: str, body: Object | None, remaining: float) -> Any:
        urllib3: Any = library.urllib3  # its 1.x has HTTPHeaderDict only here, where 2.x does not declare it
        headers = urllib3.response.HTTPHeaderDict({"Accept": accept, "User-Agent": "baremetal.kmod"})
        if body is not None:
            headers["Content-Type"] = "application/merge-patch+json" if verb == "patch" else _JSON
        credentials = self._configuration.auth_settings().values()  # this also renews a token that has expired
        tokens = [("Authorization", (credential["value"] or "").strip()) for credential in credentials]
        for name, value in (*tokens, *self._headers):
            if not (value.isascii() and value.isprintable()):
                raise KmodError(f"the cluster's {name} value has a line break or another character that HTTP forbids")
            headers.add(name, value)
        try:
            return self._pool.urlopen(
                _METHODS[verb],
                url,
                body=None if body is None else json.dumps(body).encode(),
                headers=headers,
                timeout=urllib3.Timeout(total=min(max(remaining, 1), _LONGEST_ATTEMPT)),
                retries=False,
                redirect=False,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = _root_cause(error)
            if isinstance(cause, (ssl.SSLEOFError, ssl.SSLZeroReturnError)) or not (
                isinstance(cause, ssl.SSLError) or isinstance(error, urllib3.exceptions.SSLError)
            ):
                raise _PassingError(f"no answer ({cause})") from None
            raise KmodError(
                f"TLS with {self._url} failed: {cause}. Check the address, `ca_cert` and any client certificate."
            ) from None

    def _read(self, verb: str, ref: Ref, response: Any) -> Object:
        try:
            answer = json.loads(response.data)
        except ValueError:
            answer = None
        status = answer if isinstance(answer, dict) and answer.get("kind") == "Status" else {}
        code = response.status
        # Only the API server's own words are quoted: another server's page might echo the request's headers.
        cause = f"{code} {status.get('message') or response.reason}"
        if code == 429 or code >= 500 or (code == 409 and verb != "patch" and status.get("reason") != "AlreadyExists"):
            wait = response.headers.get("Retry-After", "")
            raise _PassingError(cause, float(wait) if wait.isdecimal() else 0)
        self._last_answer, self._down = time.monotonic(), False
        if code < 300 and isinstance(answer, dict) and "metadata" in answer:
            return answer
        if code == 401:
            raise self._error(verb, ref, "401 Unauthorized: the credential is missing, wrong or expired")
        if code == 403:
            raise self._error(verb, ref, f"{cause}. The account needs the right to {verb} {ref.resource}.")
        if code == 409:
            raise self._error(verb, ref, cause, ConflictError if verb == "patch" else _ExistsError)
        if not status:
            raise self._error(verb, ref, f"{cause}, which is not a Kubernetes API server's answer")
        raise self._error(verb, ref, cause, NotFoundError if code == 404 else KmodError)

    def _error(self, verb: str, ref: Ref, cause: str, kind: type[KmodError] = KmodError) -> KmodError:
        return kind(f"cannot {verb} {ref} at {self._url}: {cause}")


def _root_cause(error: BaseException) -> BaseException:
    while inner := error.__cause__ or next((arg for arg in error.args if isinstance(arg, BaseException)), None):
        error = inner
    return error
