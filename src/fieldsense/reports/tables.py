"""Tables as plain text cells, so that the terminal and the HTML report say the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """The first `names` columns hold names and the others numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    names: int = 1


def percent(fraction: float | None, decimals: int = 1) -> str:
    """A fraction as a percentage without its sign, or a dash if it is undefined."""
    return "-" if fraction is None or math.isnan(fraction) else f"{100 * fraction:.{decimals}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
