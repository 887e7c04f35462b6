"""The parts of Tessera that run in Python: import, text, reports, and the C library's binding."""

from tessera.arguments import Request
from tessera.claims import Claim, verify
from tessera.library import DeviceError, Rejected
from tessera.prover import Progress, Prover, commit
from tessera.search import Ciphertexts, CkksKey, Gallery

__all__ = [
    "Ciphertexts",
    "CkksKey",
    "Claim",
    "DeviceError",
    "Gallery",
    "Progress",
    "Prover",
    "Rejected",
    "Request",
    "commit",
    "verify",
]
__version__ = "0.1.0"
