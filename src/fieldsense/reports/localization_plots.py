"""Trajectories and their errors, drawn as data URIs."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator
from numpy.typing import NDArray

from fieldsense.metrics.localization import WITHIN_DEG, WITHIN_M, Track, scored_errors
from fieldsense.metrics.trajectories import Floats, Poses, known
from fieldsense.reports.curves import figure_uri, style_axes

_TRUE, _ESTIMATED, _LOST, _MAPPED, _GUIDE = "#1c2530", "#1f7fd0", "#e03c3c", "#c3cad2", "#5d6975"
_MEASURES = ("Position error (cm)", 100, WITHIN_M), ("Turn error (°)", 1, WITHIN_DEG)
_LEAST = 0.01
"""Centimetres or degrees. Smaller errors are drawn as this, on the logarithmic scales."""
_MOST_MARKED_RUNS = 40


def ground_plane(poses: Poses, others: Floats) -> Floats:
    """(3, 2) axes of the plane in which the cameras and `others` spread most, as seen from above.

    Above is where the cameras' tops point. Along a straight path, that also settles the plane.
    """
    points = np.vstack([poses[:, :3, 3], others])
    spread = points - points.mean(axis=0)
    up = -poses[:, :3, 1].mean(axis=0)
    scatter = spread.T @ spread
    normal, _, along = np.linalg.eigh(scatter - 0.01 * (scatter.trace() or 1) * np.outer(up, up))[1].T
    return np.column_stack([along, np.cross(normal * np.copysign(1, normal @ up), along)])


def draw_trajectories(tracks: Sequence[Track], mapped: Floats | None) -> str:
    """At least one frame must have its truth. `mapped` are (N, 3) positions."""
    truth, estimate = np.vstack([t.truth for t in tracks]), np.vstack([t.estimate for t in tracks])
    mapped = np.empty((0, 3)) if mapped is None else mapped
    plane = ground_plane(truth[known(truth)], mapped)
    origin = truth[known(truth)][0, :3, 3] @ plane
    true, said, faint = (points @ plane - origin for points in (truth[:, :3, 3], estimate[:, :3, 3], mapped))
    width, height = np.ptp(np.vstack([true[known(truth)], said[known(estimate)], faint]), axis=0)
    tall = np.clip(1.2 + 10 * height / (width or 1), 3.2, 7)
    figure = Figure(figsize=(11, tall), dpi=150, layout="constrained")
    axes, dot = figure.subplots(), 4 if len(truth) < 400 else 2
    if len(faint):
        axes.plot(*faint.T, ".", color=_MAPPED, markersize=dot + 1, label="mapped", zorder=1.6)
    cuts = _starts(tracks)
    path = np.insert(true, cuts, np.nan, axis=0)
    axes.plot(*path.T, ".-", color=_TRUE, linewidth=1, markersize=dot, label="true")
    # Estimates are not joined up: one wild pose would draw two lines across the map.
    errors = list(np.stack([true, said], axis=1)[known(truth) & known(estimate)])
    axes.add_collection(LineCollection(errors, colors=_ESTIMATED, linewidths=0.6, alpha=0.5))
    axes.plot(*said.T, "o", color=_ESTIMATED, markersize=dot, fillstyle="none", label="estimated")
    if (lost := known(truth) & ~known(estimate)).any():
        axes.plot(*true[lost].T, "x", color=_LOST, markersize=dot + 3, label="lost")
    style_axes(axes, "", "metres")
    axes.set_aspect("equal", "datalim")
    figure.legend(loc="outside upper left", ncols=4, frameon=False, fontsize=9)
    return figure_uri(figure)


def draw_errors(tracks: Sequence[Track]) -> str:
    """Over the frames, with the runs end to end."""
    figure = Figure(figsize=(11, 5), dpi=150, layout="constrained")
    *panels, below = figure.subplots(3, sharex=True, height_ratios=[3, 3, 2])
    errors, cuts = np.hstack([track.errors for track in tracks]), _starts(tracks)
    frames, lost = np.arange(errors.shape[1]), np.flatnonzero(np.isinf(errors[0]))

    def plot(axes: Axes, values: Floats, title: str) -> None:
        line = np.insert([frames, np.where(np.isfinite(values), values, np.nan)], cuts, np.nan, axis=1)
        axes.plot(*line, ".-", color=_ESTIMATED, linewidth=0.9, markersize=3.5 if len(frames) < 400 else 1.5)
        whole: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "linewidth": 0.6}
        axes.broken_barh([(frame - 0.5, 1) for frame in lost], (0, 1), color=_LOST, alpha=0.2, **whole)
        if len(cuts) < _MOST_MARKED_RUNS:
            axes.vlines(cuts - 0.5, 0, 1, color=_GUIDE, **whole)
        style_axes(axes, title, "frame" if axes is below else "")
        axes.grid(False, axis="x")

    for axes, values, (title, factor, limit) in zip(panels, errors, _MEASURES, strict=True):
        shown = np.maximum(factor * values, _LEAST)
        plot(axes, shown, title)
        axes.axhline(factor * limit, color=_GUIDE, linewidth=1, linestyle="--")
        _logarithmic(axes, "y", shown, factor * limit)
    plot(below, np.concatenate([np.where(known(t.estimate), t.quality, np.nan) for t in tracks]), "Quality")
    below.set(ylim=(-0.05, 1.05), xlim=(-0.5, len(frames) - 0.5))
    below.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure_uri(figure)


def draw_cumulative(tracks: Sequence[Track]) -> str:
    """The share of the frames within each error. Lost frames keep it below 100%."""
    figure = Figure(figsize=(11, 2.9), dpi=150, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, values, (title, factor, limit) in zip(panels, scored_errors(tracks), _MEASURES, strict=True):
        found = np.sort(np.maximum(factor * values[np.isfinite(values)], _LEAST))
        low, high = _logarithmic(axes, "x", found, factor * limit)
        shares = 100 * np.array([*range(len(found) + 1), len(found)]) / len(values)
        axes.step([low, *found, high], shares, where="post", color=_ESTIMATED, linewidth=1.4)
        axes.axvline(factor * limit, color=_GUIDE, linewidth=1, linestyle="--")
        axes.set_ylim(-2, 102)
        style_axes(axes, "Frames within (%)", title.lower())
    return figure_uri(figure)


def _starts(tracks: Sequence[Track]) -> NDArray[np.intp]:
    """Of each run but the first, when they are laid end to end."""
    return np.array(list(accumulate(len(track.truth) for track in tracks[:-1])), int)


def _logarithmic(axes: Axes, which: str, values: Floats, limit: float) -> tuple[float, float]:
    """Scale one axis so that it shows the values and the limit, and return its ends."""
    shown = np.array([*values[np.isfinite(values)], limit, limit / 10])
    low, high = shown.min() / 1.4, shown.max() * 1.4
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.minorticks_off()
    return low, high
