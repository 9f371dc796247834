"""Signing the modules of an image. Importing this needs `cryptography`."""

from ....module_utils._errors import KmodError

try:
    import cryptography  # noqa: F401
except ImportError:
    raise KmodError("signing needs a library; on the controller, run: pip install cryptography") from None

from .copies import finder
from .keys import Certificate, Key, load_certificate, load_key
from .layout import sign_layout
from .modules import SignatureCheck, examine
from .sign_file import SignFile, find_sign_file

__all__ = [
    "Certificate",
    "Key",
    "SignFile",
    "SignatureCheck",
    "examine",
    "find_sign_file",
    "finder",
    "load_certificate",
    "load_key",
    "sign_layout",
]
