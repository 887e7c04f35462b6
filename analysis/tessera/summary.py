"""What a command says when it ends, laid out as the engine's commands do."""

import json
from collections.abc import Mapping


def print_summary(summary: Mapping[str, object], *, as_json: bool) -> None:
    print(json.dumps(summary) if as_json else "\n".join(_lines(summary)))


def _lines(summary: Mapping[str, object]) -> list[str]:
    lines = []
    for key, value in summary.items():
        label = key.replace("_a_", "_per_").replace("_", " ")
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            lines.append(f"{label}:")
            for first, *rest in map(_lines, value):
                lines += [f"  - {first}", *(f"    {line}" for line in rest)]
        else:
            lines.append(f"{label}: {_text(value)}")
    return lines


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
