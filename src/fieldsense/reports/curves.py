"""Training curves."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldsense.reports.page import data_uri

History = Sequence[Mapping[str, Any]]
"""Rows in the order of training. Each has a "step", usually a "stage", and any measurements."""


class Curve(NamedTuple):
    key: str
    title: str
    factor: float = 1


def draw_curves(history: History, curves: Sequence[Curve]) -> str | None:
    """A panel for each curve that has data and a colour for each stage, as a data URI. None without data."""
    curves = [curve for curve in curves if any(_has(row, curve) for row in history)]
    if not curves:
        return None
    figure = Figure(figsize=(11, 2.9), dpi=150, layout="constrained")
    stages = _stages(history)
    for axes, curve in zip(
        figure.subplots(1, len(curves), sharex=True, squeeze=False)[0], curves, strict=True
    ):
        for _, offset, rows in stages:
            steps = [offset + row["step"] for row in rows if _has(row, curve)]
            values = [curve.factor * row[curve.key] for row in rows if _has(row, curve)]
            axes.plot(steps, values, linewidth=1.4, markersize=3.5, marker="o" if len(steps) < 25 else "")
        axes.set_title(curve.title, loc="left", fontsize=10, parse_math=False)
        axes.set_xlabel("step", fontsize=9, color="#555")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.tick_params(length=0, labelsize=8.5, labelcolor="#555")
        axes.spines[:].set_visible(False)
        axes.grid(color="#e4e7eb")
    if len(stages) > 1:
        names = [name for name, _, _ in stages]
        lines = figure.axes[0].get_lines()
        legend = figure.legend(lines, names, loc="outside lower center", ncols=6, frameon=False, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return data_uri(file.getvalue(), "png")


def _has(row: Mapping[str, Any], curve: Curve) -> bool:
    return row.get(curve.key) is not None and math.isfinite(row[curve.key])


def _stages(history: History) -> list[tuple[str, int, History]]:
    """Each stage's name, offset and rows. Offsets lay stages that count their steps afresh end to end."""
    stages: list[tuple[str, int, History]] = []
    offset = last = 0
    for name, group in groupby(history, lambda row: row.get("stage", "")):
        rows = list(group)
        if rows[0]["step"] <= last:
            offset += last
        last = rows[-1]["step"]
        stages.append((name, offset, rows))
    return stages
