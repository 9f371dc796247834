"""Signing keys made on the spot, and a signer for them."""

import datetime
import functools
from dataclasses import dataclass

from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.signing import modules, pkcs7
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build.signing import Keys, Signer
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.data_objects import DataObjects
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from tests.support.machine import KERNEL

_MAKERS = {
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "ecdsa": lambda: ec.generate_private_key(ec.SECP384R1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
}


@dataclass(frozen=True)
class Pair:
    private: object
    certificate: x509.Certificate

    def key(self, encoding=Encoding.PEM, passphrase=None, form=PrivateFormat.PKCS8):
        locked = passphrase and serialization.BestAvailableEncryption(passphrase.encode())
        return self.private.private_bytes(encoding, form, locked or serialization.NoEncryption())

    def cert(self, encoding=Encoding.PEM):
        return self.certificate.public_bytes(encoding)

    def write(self, folder):
        """Gives the fields of a `sign` block."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "key.pem").write_bytes(self.key())
        (folder / "cert.pem").write_bytes(self.cert())
        return {"key": str(folder / "key.pem"), "cert": str(folder / "cert.pem")}

    def signed(self, module, hash_name="sha256"):
        return modules.signed(module, lambda data: pkcs7.message_for(data, self.private, self.certificate, hash_name))


@functools.cache
def pair(name="Fleet key", kind="rsa", serial=0x80_1234):
    private, subject = _MAKERS[kind](), x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    span = datetime.datetime(2020, 1, 1), datetime.datetime(2099, 1, 1)
    builder = x509.CertificateBuilder(subject, subject, private.public_key(), serial, *span)
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(private.public_key()), critical=False)
    return Pair(private, builder.sign(private, None if kind == "ed25519" else hashes.SHA256()))


def signer(sign=None, manifests=None, **keys):
    """For a native entry's `sign` block. Keywords are the fields of `Keys`."""
    spec = _spec.load(manifests, [{"name": "nic", "image": "example.com/nic:1", "sign": sign or {}}], None, [])
    resolved = _spec.resolve(spec.drivers[0], KERNEL)
    return Signer(resolved.sign, "default", DataObjects(spec, lambda: None), Keys(**keys))
