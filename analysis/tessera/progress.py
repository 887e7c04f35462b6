"""Tells the program how far a Python command has come. The program shows it, with the time left.

The program asks by naming an open file's descriptor in TESSERA_PROGRESS.
"""

import os


def report(what: str, done: int = 0, total: int = 0) -> None:
    """Without a total, only the phase is known."""
    if descriptor := os.environ.get("TESSERA_PROGRESS"):
        os.pwrite(int(descriptor), f"{done} {total} {what}\0".encode(), 0)
