"""Signing the modules of an image. Importing this needs `cryptography`."""

from ....module_utils._errors import KmodError

try:
    import cryptography  # noqa: F401
except ImportError:
    raise KmodError("signing needs a library; on the controller, run: pip install cryptography") from None
