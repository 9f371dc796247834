"""One module file, however compressed: signing it, and telling who signed it."""

from __future__ import annotations

import gzip
import io
import lzma
from collections.abc import Callable
from typing import NamedTuple

from ....module_utils._errors import KmodError
from ....module_utils._kernel import kofile, signature
from ....module_utils._payloads import limits
from ..streams import Unpacked, chunks
from . import pkcs7
from .keys import Certificate

MakeMessage = Callable[[bytes], bytes]


class SignatureCheck(NamedTuple):
    signer: str | None  # in words; None if the module is not signed
    fault: str | None  # follows the module's name in a sentence; None if all is well


def examine(file: bytes, certificate: Certificate | None) -> SignatureCheck:
    """Without a certificate, any signature that can be read passes."""
    try:
        content, message = signature.split(_unpacked(file))
        found = signature.parse(message) if message else None
    except KmodError as error:
        return SignatureCheck(None, f"cannot be checked: {error}")
    if found is None:
        return SignatureCheck(None, "is not signed")
    if certificate and not pkcs7.names(found, certificate):
        wanted = f"{certificate.subject.rfc4514_string()} (serial {certificate.serial_number:X})"
        return SignatureCheck(found.signer, f"is signed by {found.signer}, not with the certificate {wanted}")
    if certificate and not pkcs7.holds(found, content, certificate):
        return SignatureCheck(found.signer, f"names {found.signer} as its signer, but the signature does not hold")
    return SignatureCheck(found.signer, None)


def signed(file: bytes, make_message: MakeMessage) -> bytes:
    """The file with one signature in place of any that it had, compressed as it was."""
    content = _unpacked(file)
    kofile.parse(content)
    while content.endswith(signature.MARK):
        content = signature.split(content)[0]
    content += signature.trailer(make_message(content))
    pack = next((pack for magic, pack in _PACKERS.items() if file.startswith(magic)), None)
    return pack(content) if pack else content


def _unpacked(file: bytes) -> bytes:
    stream = Unpacked(io.BytesIO(file))
    if not stream.compressed:
        return file
    content = bytearray()
    for chunk in chunks(stream):
        content += chunk
        limits.check_module(len(content))
    return bytes(content)


def _xz(content: bytes) -> bytes:
    # The kernel's own decoder knows no CRC64, which is xz's default. Kbuild packs with these settings.
    return lzma.compress(content, check=lzma.CHECK_CRC32, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 20}])


def _zstd(content: bytes) -> bytes:
    import zstandard  # it has just unpacked this file

    return zstandard.ZstdCompressor(write_checksum=True).compress(content)


_PACKERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\xfd7zXZ": _xz,
    b"\x1f\x8b": lambda content: gzip.compress(content, 6, mtime=0),
    b"\x28\xb5\x2f\xfd": _zstd,
}
