"""Text formatting for a terminal."""

import re
from collections.abc import Container

Rows = list[list[str]]
"""A table's rows, of which the first is the header."""


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that names and labels cannot inject log lines or escape codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def format_table(rows: Rows, text_columns: Container[int] = (0,)) -> str:
    """Align the `text_columns` to the left, and the others to the right."""
    rows = [list(map(escape_control_characters, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'<' if column in text_columns else '>'}{width}" for column, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
