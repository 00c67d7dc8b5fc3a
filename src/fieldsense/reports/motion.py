"""The HTML report on a motion model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fieldsense.metrics.motion import Mask, MotionEvaluation
from fieldsense.reports.curves import Curve, draw_curves
from fieldsense.reports.motion_pictures import show_moving, show_residual
from fieldsense.reports.motion_tables import headline, summary, tables
from fieldsense.reports.page import render_page, thumbnail
from fieldsense.reports.pictures import paint
from fieldsense.reports.segmentation import VERDICTS, error_map
from fieldsense.runtime.folder import History
from fieldsense.runtime.motion import Motion
from fieldsense.runtime.observer import Step
from fieldsense.sensors.sizes import resize_nearest, size_of

_CURVES = Curve("loss", "Loss"), Curve("iou", "Validation moving IoU (%)", 100), Curve("lr", "Learning rate")


@dataclass(frozen=True)
class Example:
    title: str
    iou: float
    step: Step
    truth: Mask
    result: Motion


def render_report(
    evaluation: MotionEvaluation, examples: Sequence[Example], history: History, facts: Mapping[str, str]
) -> str:
    return render_page(
        "motion.html",
        title=evaluation.model,
        subtitle=summary(evaluation),
        synthetic=evaluation.synthetic,
        headline=headline(evaluation),
        tables=tables(evaluation),
        examples=[(example, _panels(example, evaluation)) for example in examples],
        verdicts=VERDICTS,
        curves=draw_curves(history, _CURVES),
        facts=facts,
    )


def _panels(example: Example, evaluation: MotionEvaluation) -> list[tuple[str, str]]:
    moving, labels = example.result.moving, example.result.labels
    errors = error_map(example.truth, resize_nearest(moving.view(np.uint8), size_of(example.truth)))
    return [
        ("moving", thumbnail(show_moving(example.step.seen.observation.rgb, moving))),
        ("flow, less the camera's", thumbnail(show_residual(example.step.cues))),
        ("errors", thumbnail(errors, exact=True)),
        *([] if labels is None else [("classes", thumbnail(paint(labels, evaluation.colors), exact=True))]),
    ]
