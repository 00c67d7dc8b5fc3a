"""The HTML report on a terrain model."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from fieldsense.datasets.terrain.stretches import STILL, Stretch
from fieldsense.metrics.terrain import TerrainEvaluation
from fieldsense.reports.curves import Curve, draw_curves, figure_uri, style_axes
from fieldsense.reports.page import render_page
from fieldsense.reports.terrain_tables import class_table, headline, noise_tables, summary
from fieldsense.runtime.folder import History
from fieldsense.runtime.terrain import Window
from fieldsense.sensors.sound import SILENCE, UNKNOWN

Timeline = tuple[Stretch, Sequence[Window]]
"""The windows' times count from the start of the stretch."""

_CURVES = (
    Curve("loss", "Loss"),
    Curve("accuracy", "Validation accuracy (%)", 100),
    Curve("lr", "Learning rate"),
)
_GREYS = {SILENCE: (226, 232, 238), UNKNOWN: (40, 40, 40)}
_TRACKS = 3


def render_report(
    evaluation: TerrainEvaluation, timelines: Sequence[Timeline], history: History, facts: Mapping[str, str]
) -> str:
    colors = dict(zip(evaluation.classes, evaluation.colors, strict=True)) | _GREYS
    tracked = [one for one in timelines if one[0].heard.recording.track]
    tracks = [list(own) for _, own in groupby(tracked, lambda one: one[0].heard)]
    longest = sorted(tracks, key=lambda own: -own[0][0].heard.recording.info.seconds)[:_TRACKS]
    plots = [
        (own[0][0].heard.recording.name, _draw(own, evaluation.classes, colors, False)) for own in longest
    ]
    return render_page(
        "terrain.html",
        title=evaluation.model,
        subtitle=summary(evaluation),
        synthetic=evaluation.synthetic,
        evaluation=evaluation,
        headline=headline(evaluation),
        classes=class_table(evaluation),
        columns=[*evaluation.classes, "no answer"],
        counts=evaluation.windows.matrix.tolist(),
        timelines=[("Every label, end to end", _draw(timelines, evaluation.classes, colors, True)), *plots],
        legend=colors,
        curves=draw_curves(history, _CURVES),
        noise_tables=noise_tables(evaluation),
        facts=facts,
    )


def _draw(
    timelines: Sequence[Timeline], classes: Sequence[str], colors: Mapping[str, Sequence[int]], joined: bool
) -> str:
    """The level, then what is true and what was said. Each answer holds from the end of the one before."""
    figure = Figure(figsize=(11, 2.4), dpi=150, layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    bars: dict[tuple[int, str], list[tuple[float, float]]] = {}
    levels, offset = [], 0.0
    for stretch, windows in timelines:
        offset = offset if joined else stretch.start_s
        truth = SILENCE if stretch.label == STILL else classes[stretch.label]
        bars.setdefault((1, truth), []).append((offset, stretch.seconds))
        since = 0.0
        for label, run in groupby(windows, lambda window: window.label):
            until = list(run)[-1].end_s
            bars.setdefault((0, label), []).append((offset + since, until - since))
            since = until
        levels += [(offset + (w.start_s + w.end_s) / 2, max(w.level_db, -120)) for w in windows]
        offset += stretch.seconds
    above.plot(*np.reshape(levels, (-1, 2)).T, linewidth=0.8, color="#555")
    for (row, label), spans in bars.items():
        below.broken_barh(spans, (row - 0.45, 0.9), facecolor=f"#{bytes(colors[label]).hex()}")
    style_axes(above, "Level (dBFS)", "")
    style_axes(below, "", "seconds")
    below.set_yticks([0, 1], ["answer", "label"])
    below.grid(False)
    return figure_uri(figure)
