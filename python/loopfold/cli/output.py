"""Text for a terminal, and JSON."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """A user's text with control characters spelled out, so that it cannot drive the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def table(rows: Iterable[Sequence[str]]) -> str:
    """Rows as left-aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def finite(number: float | None) -> float | None:
    """JSON has no infinity, so it is written as null."""
    return number if number is not None and math.isfinite(number) else None


def warn(message: object) -> None:
    print(f"loopfold: warning: {message}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def for_the_shell(error: Exception) -> str:
    """An error's message, with Python's arguments written as options."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    ignored = r"pass ignore=\[.*"
    as_option = r'method=Exact\((\w+)=([^)]*)\)|\b(dialect|method|inference)="(\w+)"'
    return re.sub(
        as_option,
        lambda found: f"--{(found[1] or found[3]).replace('_', '-')} {found[2] or found[4]}",
        re.sub(ignored, "name it with --ignore", str(error)),
    )
