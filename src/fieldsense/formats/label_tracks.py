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
    """It may be a point, or have no name. `file` is empty unless the table has such a column."""

    start_s: float
    end_s: float
    name: str
    file: str
    line: int = 0


def read_track(path: Path) -> list[Label]:
    """In order of time, and empty if no line has a time. Titles may come first, and so may headings."""
    # Audacity adds a line that starts with a backslash to a label that has a range of frequencies.
    lines = ["" if line.startswith(("\\", "# ")) else line for line in read_text(path).splitlines()]
    try:
        tables = [[_cells(line, separator) for line in lines] for separator in _SEPARATORS]
    except csv.Error as error:
        raise InputError(f"{path} is not a label track. Move it away from the recordings.") from error
    rows = max(tables, key=lambda rows: sum(_times(row) >= 2 for row in rows))
    spaced, columns, begun = rows is tables[-1], None, False
    labels: list[Label] = []
    for line, row in enumerate(rows, 1):
        if not begun and not _times(row[:1]) and (columns := _columns(path, row)):
            begun = True
        elif any(row) and (begun := begun or _like_a_label(row, spaced)):
            row = [*row[:2], " ".join(row[2:])] if spaced and not columns else row
            labels.append(_label(f"{path}, line {line}", row, columns)._replace(line=line))
    return sorted(labels)


def _cells(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _times(row: Sequence[str]) -> int:
    return sum(_seconds(cell) is not None for cell in row)


def _like_a_label(row: Sequence[str], spaced: bool) -> bool:
    """Also a faulty one, which must not pass for a title."""
    if spaced:
        return _times(row[:2]) == 2
    numbers = [bool(re.fullmatch(r"\S{0,2}[0-9][0-9.,:]* ?\w{0,3}", cell)) for cell in row]
    return _times(row) >= 2 or (len(row) >= 3 and any(numbers[:2]))


def _columns(path: Path, row: Sequence[str]) -> list[int] | None:
    """Where start, end and label stand, and then any file, if this row names the first three."""
    cells = [re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower() for cell in row]
    columns: list[int] = []
    for words in _HEADINGS:
        patterns = (re.compile(f"(?<![a-z]){word}(time)?(?![a-z])") for word in words.split("|"))
        columns += [i for pattern in patterns for i, cell in enumerate(cells) if pattern.search(cell)][:1]
    if any("duration" in cell or "length" in cell for cell in cells[1:]) and len(columns) == 2:
        raise InputError(f"{path} gives durations. Give each label's start and end instead.")
    if len(set(columns)) < 3:
        return None
    if unit := _UNITS.search(cells[columns[0]]):
        raise InputError(f"{path} gives times in {unit[1]}. Give them in seconds.")
    return columns + [i for i, cell in enumerate(cells) if re.fullmatch("file ?_?(name)?", cell)][:1]


def _label(where: str, row: Sequence[str], columns: Sequence[int] | None) -> Label:
    if not columns and len(row) > 3:
        raise InputError(
            f"{where} has {len(row)} columns. Name them in a first line, with start, end and label; or quote "
            "a value that has the separator in it; or, if this is no label track, move it away."
        )
    start, end, name, *file = (row[i] if i < len(row) else "" for i in columns or range(3))
    start_s, end_s = _seconds(start), _seconds(end)
    if start_s is None or end_s is None:
        raise InputError(
            f"{where} should hold a start and an end in seconds, then a label, as in 0,4.5,grass"
        )
    if end_s < start_s:
        raise InputError(f"{where} ends before it starts. Give a start and an end, and no duration.")
    return Label(start_s, end_s, name, "".join(file))


def _seconds(text: str) -> float | None:
    """From 83.5, 83,5 or 1:23.5."""
    if not (match := _TIME.fullmatch(re.sub(r"^-(?=[0.,]+$)", "", text))):
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
