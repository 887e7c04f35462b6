"""The most host memory that a command has needed, with the engine that it runs beside itself."""

import re
from pathlib import Path

_engine_peaks = [0]


def note_engine(peak: int) -> None:
    _engine_peaks.append(peak)


def peak_host_bytes() -> int:
    """Not from `getrusage`, whose peak starts at that of the process that ran this one."""
    own = re.findall(rb"\nVmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())
    return (sum(map(int, own)) << 10) + max(_engine_peaks)
