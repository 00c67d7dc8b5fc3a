"""A motion evaluation in words and tables, for the terminal and the HTML report alike."""

import numpy as np

from fieldsense.metrics.motion import MotionEvaluation
from fieldsense.reports.tables import Table, counted, percent

_MOST_SEQUENCES = 30


def summary(evaluation: MotionEvaluation) -> str:
    frames = counted(evaluation.tally.frames, "frame")
    return f"{evaluation.dataset}, {evaluation.split} split, {frames}, on {evaluation.engine}"


def headline(evaluation: MotionEvaluation) -> dict[str, str]:
    scores = evaluation.tally.motion_scores
    figures = {
        "Moving IoU": evaluation.moving_iou,
        "Static IoU": evaluation.static_iou,
        "Precision": scores.precision[1],
        "Recall": scores.recall[1],
        **({} if evaluation.miou is None else {"Classes' mIoU": evaluation.miou}),
    }
    return {name: percent(value) for name, value in figures.items()}


def tables(evaluation: MotionEvaluation) -> list[Table]:
    tally, semantic = evaluation.tally, evaluation.tally.semantic_scores
    scored = sorted(
        (pair for pair in evaluation.sequences.items() if np.isfinite(pair[1])), key=lambda pair: pair[1]
    )
    sequences = [(name, percent(iou)) for name, iou in scored[:_MOST_SEQUENCES]]
    classes = [
        (name, percent(semantic.iou[i]), *map(percent, tally.class_ious[i]))
        for i, name in enumerate(evaluation.classes)
        if semantic
    ]
    ranges = [(f"{limit} m", *map(percent, scores.iou)) for limit, scores in evaluation.ranges.items()]
    subsets = [(name, percent(iou)) for name, iou in evaluation.subsets.items()]
    alarms = [(name, percent(share, 2)) for name, share in evaluation.false_alarms.items()]
    every = (
        Table("Sequences, worst first (%)", ("Sequence", "Moving IoU"), sequences),
        Table("Classes (IoU, %)", ("Class", "Either", "Static", "Moving"), classes),
        Table("By distance (IoU, %)", ("Within", "Static", "Moving"), ranges),
        Table("The camera's motion (%)", ("From", "Moving IoU"), subsets),
        Table("Still scenes (%)", ("Frame", "Called moving"), alarms),
    )
    return [table for table in every if table.rows]
