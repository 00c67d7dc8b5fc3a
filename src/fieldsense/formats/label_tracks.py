"""Which stretch of a recording is what: Audacity's label tracks, and tables of start, end and label."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text

TRACK_SUFFIXES = ".txt", ".csv", ".tsv"
_SEPARATORS = "\t;,| "
_TIME = re.compile(r"(?:(?:([0-9]+):)?([0-9]+):)?((?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,2})?)")
_HEADINGS = "start|begin|onset|from", "end|stop|offset|to|finish", "label|class|terrain|surface|name"
_UNITS = re.compile(r"(?<![a-z])(ms|msec|milli[a-z]*|samples?|frames?|min|minutes?)(?![a-z])")


class Label(NamedTuple):
    start_s: float
    end_s: float
    name: str
    line: int


def read_track(path: Path) -> list[Label]:
    """In order of time. Titles may come first, and so may headings that order the columns."""
    # Audacity adds a line that starts with a backslash to a label that has a range of frequencies.
    lines = ["" if line.startswith(("\\", "#")) else line for line in read_text(path).splitlines()]
    try:
        tables = [[_cells(line, separator) for line in lines] for separator in _SEPARATORS]
    except csv.Error as error:
        raise InputError(f"{path} is not a label track. Move it away from the recordings.") from error
    rows = max(tables, key=lambda rows: sum(sum(map(bool, map(_TIME.fullmatch, row))) >= 2 for row in rows))
    spaced, columns = rows is tables[-1], None
    labels: list[Label] = []
    for line, row in enumerate(rows, 1):
        if not labels and not any(map(_TIME.fullmatch, row[:1])) and (named := _columns(path, row)):
            columns = named
        elif any(row) and (labels or sum(map(bool, map(_TIME.fullmatch, row))) >= (2 if spaced else 1)):
            if spaced and not columns:
                row = [*row[:2], " ".join(row[2:])]
            if label := _label(path, line, row, columns, may_be_title=not labels and not columns):
                labels.append(label)
    if not labels:
        raise InputError(f"{path} has no line of start, end and label. Add one, or move the file away.")
    return sorted(labels)


def _cells(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _columns(path: Path, row: Sequence[str]) -> list[int] | None:
    """Where start, end and label stand, if this row names all three."""
    cells, columns = [cell.lower() for cell in row], []
    for words in _HEADINGS:
        patterns = (re.compile(f"(?<![a-z]){word}(time)?(?![a-z])") for word in words.split("|"))
        columns += [i for pattern in patterns for i, cell in enumerate(cells) if pattern.search(cell)][:1]
    if any("duration" in cell or "length" in cell for cell in cells[1:]) and len(columns) == 2:
        raise InputError(f"{path} gives durations. Give each label's start and end instead.")
    if len(set(columns)) < 3:
        return None
    if unit := _UNITS.search(cells[columns[0]]):
        raise InputError(f"{path} gives times in {unit[1]}. Give them in seconds.")
    return columns


def _label(
    path: Path, line: int, row: Sequence[str], columns: Sequence[int] | None, may_be_title: bool
) -> Label | None:
    where = f"{path}, line {line}"
    if may_be_title and not re.match(r"[-0-9.]", row[0]) and sum(map(bool, map(_TIME.fullmatch, row))) < 2:
        return None
    if not columns and len(row) > 3:
        raise InputError(
            f"{where} has {len(row)} columns. Name them in a first line: start, end, label and the rest; "
            "or put quotes around a value that has the separator in it."
        )
    start, end, name = (row[i] if i < len(row) else "" for i in columns or range(3))
    start_s, end_s = _seconds(start), _seconds(end)
    if start_s is None or end_s is None or not name:
        raise InputError(
            f"{where} should hold a start and an end in seconds, then a label, as in 0,4.5,grass"
        )
    if end_s <= start_s:
        raise InputError(f"{where} does not end after it starts. Label a stretch, not a point, or remove it.")
    return Label(start_s, end_s, name, line)


def _seconds(text: str) -> float | None:
    """From 83.5, 83,5 or 1:23.5."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
