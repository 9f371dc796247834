"""Making and checking the PKCS#7 message of a module, byte for byte as the kernel's sign-file writes it."""

from typing import NamedTuple, cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from ....module_utils._kernel.signature import Signature
from .keys import Certificate, Key


class _Hash(NamedTuple):
    algorithm: hashes.HashAlgorithm
    oid: str
    with_ecdsa: str = ""


# Those without `with_ecdsa` are only recognised in other people's signatures.
_HASHES = {
    "sha256": _Hash(hashes.SHA256(), "608648016503040201", "2a8648ce3d040302"),
    "sha384": _Hash(hashes.SHA384(), "608648016503040202", "2a8648ce3d040303"),
    "sha512": _Hash(hashes.SHA512(), "608648016503040203", "2a8648ce3d040304"),
    "sha1": _Hash(hashes.SHA1(), "2b0e03021a"),
    "sha224": _Hash(hashes.SHA224(), "608648016503040204"),
    "sha3-256": _Hash(hashes.SHA3_256(), "608648016503040208"),
    "sha3-384": _Hash(hashes.SHA3_384(), "608648016503040209"),
    "sha3-512": _Hash(hashes.SHA3_512(), "60864801650304020a"),
}
_RSA, _DATA, _SIGNED_DATA = "2a864886f70d010101", "2a864886f70d010701", "2a864886f70d010702"
_INTEGER, _OCTETS, _NULL, _OID, _SEQUENCE, _SET, _EXPLICIT = 0x02, 0x04, 0x05, 0x06, 0x30, 0x31, 0xA0


def message_for(content: bytes, key: Key, certificate: Certificate, hash_name: str) -> bytes:
    """`cryptography`'s own builder draws a random ECDSA nonce, which would give each signing a new image digest."""
    chosen = _HASHES[hash_name]
    if isinstance(key, rsa.RSAPrivateKey):
        value = key.sign(content, padding.PKCS1v15(), chosen.algorithm)
        method = _der(_SEQUENCE, _oid(_RSA), _der(_NULL))
    else:
        value, method = key.sign(content, _ecdsa(chosen.algorithm)), _der(_SEQUENCE, _oid(chosen.with_ecdsa))
    version, digest = _der(_INTEGER, b"\1"), _der(_SEQUENCE, _oid(chosen.oid))
    identity = _der(_SEQUENCE, certificate.issuer.public_bytes(), _der(_INTEGER, _serial(certificate)))
    signer = _der(_SEQUENCE, version, identity, digest, method, _der(_OCTETS, value))
    signed = _der(_SEQUENCE, version, _der(_SET, digest), _der(_SEQUENCE, _oid(_DATA)), _der(_SET, signer))
    return _der(_SEQUENCE, _oid(_SIGNED_DATA), _der(_EXPLICIT, signed))


def names(signature: Signature, certificate: Certificate) -> bool:
    """Whether the kernel would pick this certificate to check the signature with."""
    if signature.key_id:
        identifiers = (each.value for each in certificate.extensions)
        return any(isinstance(one, x509.SubjectKeyIdentifier) and one.digest == signature.key_id for one in identifiers)
    same_issuer = _der(_SEQUENCE, signature.issuer) == certificate.issuer.public_bytes()
    return same_issuer and signature.serial == _serial(certificate)


def holds(signature: Signature, content: bytes, certificate: Certificate) -> bool:
    algorithm = next((each.algorithm for each in _HASHES.values() if each.oid == signature.hash_oid.hex()), None)
    if algorithm is None or signature.has_attributes:
        return False
    public = certificate.public_key()
    try:
        if isinstance(public, rsa.RSAPublicKey):
            public.verify(signature.value, content, padding.PKCS1v15(), algorithm)
        else:
            cast(ec.EllipticCurvePublicKey, public).verify(signature.value, content, ec.ECDSA(algorithm))
    except (InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _ecdsa(algorithm: hashes.HashAlgorithm) -> ec.ECDSA:
    try:
        return ec.ECDSA(algorithm, deterministic_signing=True)
    except (TypeError, UnsupportedAlgorithm):  # before cryptography 43, or OpenSSL 3.2
        return ec.ECDSA(algorithm)


def _serial(certificate: Certificate) -> bytes:
    number = certificate.serial_number
    return number.to_bytes((number + (number < 0)).bit_length() // 8 + 1, "big", signed=True)


def _oid(digits: str) -> bytes:
    return _der(_OID, bytes.fromhex(digits))


def _der(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    length = len(content).to_bytes((len(content).bit_length() + 7) // 8 or 1, "big")
    return bytes([tag] if len(content) < 0x80 else [tag, 0x80 | len(length)]) + length + content
