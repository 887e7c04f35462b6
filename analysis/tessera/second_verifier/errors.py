"""The two ways in which verification fails."""

from collections.abc import Iterator
from contextlib import contextmanager


class Rejected(Exception):
    """The files can be read, but they do not prove what they say."""


class Unusable(Exception):
    """A file cannot be read, or describes something that has no circuit."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Rejected(reason)


def expect(condition: object, reason: str) -> None:
    if not condition:
        raise Unusable(reason)


@contextmanager
def rejecting(what: str) -> Iterator[None]:
    """Any fault inside counts against the proof."""
    try:
        yield
    except (Rejected, Unusable) as fault:
        raise Rejected(f"{what}: {fault}") from fault
