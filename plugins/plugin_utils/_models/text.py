"""Users' files as text, however an editor or PowerShell saved them. No message here quotes their content."""

import codecs
import contextlib
import ssl
from collections.abc import Callable
from pathlib import Path

Read = Callable[[Path], bytes]  # an action's also opens Ansible Vault's files, and may raise KmodError

_VAULT = b"$ANSIBLE_VAULT;"
_NOT_OF_ASCII_TEXT = bytes([0, *range(128, 256)])
_BYTE_ORDER_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def decoded(data: bytes) -> str:
    """Without its byte order mark. Raises ValueError, whose text can follow the file's name."""
    if is_vaulted(data):
        raise ValueError("is encrypted with Ansible Vault; give the vault's password")
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"is not {encoding.upper()} text at line {line}; save it as UTF-8") from None
    if "\0" in text:
        raise ValueError("holds NUL bytes, so it is binary or UTF-16 without a byte order mark; save it as UTF-8")
    return text.removeprefix("\ufeff")


def encoding_of(data: bytes) -> str:
    return next((name for marks, name in _BYTE_ORDER_MARKS if data.startswith(marks)), "utf-8")


def as_utf8(data: bytes) -> bytes:
    """For a program that reads bytes: only UTF-16 and UTF-32 are changed."""
    encoding = encoding_of(data)
    return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()


def as_ascii(data: bytes) -> bytes:
    """For formats whose meaning is all in ASCII, such as PEM and a vault: the same in every Unicode encoding."""
    return data.translate(None, _NOT_OF_ASCII_TEXT)


def is_vaulted(data: bytes) -> bool:
    return as_ascii(data[:128]).lstrip().startswith(_VAULT)


def is_vaulted_file(path: str | Path) -> bool:
    with contextlib.suppress(OSError):
        if Path(path).is_file():  # a pipe would block
            with open(path, "rb") as file:
                return is_vaulted(file.read(128))
    return False


def as_pem(data: bytes) -> bytes:
    """DER is taken for a certificate."""
    return ssl.DER_cert_to_PEM_cert(data).encode() if data.startswith(b"\x30\x82") else as_ascii(data)
