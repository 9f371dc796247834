"""A registry's TLS settings, in both spellings."""

from ..._models.source import RegistryTLS
from ..schema.types import Boolean, RecordOf

NATIVE_TLS = RecordOf({"insecure": Boolean(), "skip_verify": Boolean()}).then(lambda tls: RegistryTLS(**tls.given()))
KMM_TLS = RecordOf({"insecure": Boolean(), "insecureSkipTLSVerify": Boolean()}).then(
    lambda tls: RegistryTLS(tls.get("insecure", False), tls.get("insecureSkipTLSVerify", False))
)
