"""Line charts: training curves and the trimap curve."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fieldsense.reports.page import data_uri
from fieldsense.runtime.folder import History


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
        style_axes(axes, curve.title, "step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(stages) > 1:
        _legend(figure, figure.axes[0].get_lines(), [name for name, _, _ in stages], 6)
    return figure_uri(figure)


def draw_trimap(curves: Sequence[tuple[str, Mapping[int, float], float]]) -> str | None:
    """For each model's name, trimap curve and whole mIoU, a line and a dashed level. None without data."""
    if not all(curve for _, curve, _ in curves):
        return None
    figure = Figure(figsize=(11, 2.9), dpi=150, layout="constrained")
    axes, lines = figure.subplots(), []
    for _, curve, whole in curves:
        mious = [100 * miou for miou in curve.values()]
        lines += axes.plot(list(curve), mious, linewidth=1.4, markersize=3.5, marker="o")
        axes.axhline(100 * whole, color=lines[-1].get_color(), linewidth=1, linestyle="--")
    style_axes(axes, "mIoU (%)", "pixels to each side of a boundary")
    axes.set_xticks(list(curves[0][1]))
    if len(curves) > 1:
        _legend(figure, lines, [name for name, _, _ in curves], 2)
    return figure_uri(figure)


def style_axes(axes: Axes, title: str, across: str) -> None:
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.set_xlabel(across, fontsize=9, color="#555")
    axes.tick_params(length=0, labelsize=8.5, labelcolor="#555")
    axes.spines[:].set_visible(False)
    axes.grid(color="#e4e7eb")


def _legend(figure: Figure, lines: Sequence[Line2D], names: Sequence[str], columns: int) -> None:
    legend = figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)


def figure_uri(figure: Figure) -> str:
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
