"""English prose that every Python has: its reference manual."""

import re
from pydoc_data.topics import topics


def paragraphs():
    found = (" ".join(p.split()) for text in topics.values() for p in text.split("\n\n"))
    return list(dict.fromkeys(p for p in found if re.fullmatch(r"[A-Z][^=|>]{60,}\.", p)))
