"""The HTML report on a segmentation model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fieldsense.metrics.evaluation import Evaluation
from fieldsense.metrics.segmentation import UNKNOWN
from fieldsense.reports.curves import Curve, History, draw_curves
from fieldsense.reports.page import render_page, thumbnail
from fieldsense.reports.pictures import Colors, Picture, paint
from fieldsense.reports.segmentation_tables import class_table, headline, sensor_tables, summary

_CURVES = Curve("loss", "Loss"), Curve("miou", "Validation mIoU (%)", 100), Curve("lr", "Learning rate")
_VERDICTS = {"correct": (226, 232, 238), "wrong": (214, 48, 49), "no label": (0, 0, 0)}


@dataclass(frozen=True)
class Example:
    """One frame. Those with the same `title`, such as "Best" or "Worst", are shown together."""

    title: str
    name: str
    miou: float
    pictures: Mapping[str, Picture]
    labels: NDArray[np.uint8]
    predicted: NDArray[np.uint8]


def render_report(
    evaluation: Evaluation, examples: Sequence[Example], history: History, facts: Mapping[str, str]
) -> str:
    """One page that needs no other file. Sections without data are left out."""
    galleries: dict[str, list[tuple[Example, list[tuple[str, str]]]]] = {}
    for example in examples:
        galleries.setdefault(example.title, []).append((example, _panels(example, evaluation.colors)))
    shown = {
        int(value) for one in examples for each in (one.labels, one.predicted) for value in np.unique(each)
    }
    legend = {
        name: evaluation.colors[index] for index, name in enumerate(evaluation.classes) if index in shown
    }

    columns, matrix = [*evaluation.classes, "unknown"], evaluation.scores.matrix
    if not matrix[:, -1].any():
        columns, matrix = columns[:-1], matrix[:, :-1]
    return render_page(
        "segmentation.html",
        title=evaluation.model,
        subtitle=summary(evaluation),
        synthetic=evaluation.synthetic,
        evaluation=evaluation,
        headline=headline(evaluation),
        classes=class_table(evaluation),
        columns=columns,
        counts=matrix.tolist(),
        curves=draw_curves(history, _CURVES),
        sensor_tables=sensor_tables(evaluation),
        galleries=galleries,
        legend=legend,
        verdicts=_VERDICTS,
        facts=facts,
    )


def _panels(example: Example, colors: Colors) -> list[tuple[str, str]]:
    verdicts = np.where(example.labels == UNKNOWN, 2, example.labels != example.predicted).astype(np.uint8)
    maps = {
        "labels": paint(example.labels, colors),
        "prediction": paint(example.predicted, colors),
        "errors": paint(verdicts, list(_VERDICTS.values())),
    }
    readings = [(sensor, thumbnail(picture)) for sensor, picture in example.pictures.items()]
    return readings + [(caption, thumbnail(picture, exact=True)) for caption, picture in maps.items()]
