"""The parts of Tessera that run in Python: import, reports, and the binding of the C library."""

from tessera.library import DeviceError
from tessera.search import Ciphertexts, CkksKey, Gallery

__all__ = ["Ciphertexts", "CkksKey", "DeviceError", "Gallery"]
__version__ = "0.1.0"
