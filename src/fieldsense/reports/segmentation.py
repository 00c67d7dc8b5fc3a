"""The HTML report on a segmentation model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fieldsense.metrics.evaluation import Evaluation
from fieldsense.metrics.segmentation import UNKNOWN
from fieldsense.reports.curves import Curve, draw_curves, draw_trimap
from fieldsense.reports.page import render_page, thumbnail
from fieldsense.reports.pictures import Colors, Picture, legend, paint
from fieldsense.reports.segmentation_tables import class_table, headline, sensor_tables, summary
from fieldsense.runtime.folder import History

_CURVES = Curve("loss", "Loss"), Curve("miou", "Validation mIoU (%)", 100), Curve("lr", "Learning rate")
VERDICTS = {"correct": (226, 232, 238), "wrong": (214, 48, 49), "no label": (0, 0, 0)}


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
    maps = [each for one in examples for each in (one.labels, one.predicted)]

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
        trimap=draw_trimap([(evaluation.model, evaluation.trimap, evaluation.miou)]),
        curves=draw_curves(history, _CURVES),
        sensor_tables=sensor_tables(evaluation),
        galleries=galleries,
        legend=legend(maps, evaluation.classes, evaluation.colors),
        verdicts=VERDICTS,
        facts=facts,
    )


def error_map(labels: NDArray[np.uint8], predicted: NDArray[np.uint8]) -> Picture:
    verdicts = np.where(labels == UNKNOWN, 2, labels != predicted).astype(np.uint8)
    return paint(verdicts, list(VERDICTS.values()))


def _panels(example: Example, colors: Colors) -> list[tuple[str, str]]:
    maps = {
        "labels": paint(example.labels, colors),
        "prediction": paint(example.predicted, colors),
        "errors": error_map(example.labels, example.predicted),
    }
    readings = [(sensor, thumbnail(picture)) for sensor, picture in example.pictures.items()]
    return readings + [(caption, thumbnail(picture, exact=True)) for caption, picture in maps.items()]
