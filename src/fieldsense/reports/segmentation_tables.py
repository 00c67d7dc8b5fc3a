"""A segmentation evaluation in words and tables, for the terminal and the HTML report alike."""

from fieldsense.metrics.evaluation import Evaluation
from fieldsense.reports.tables import Table, counted, percent
from fieldsense.sensors.degrade import STRENGTHS


def summary(evaluation: Evaluation) -> str:
    """What was scored, and how."""
    frames = counted(evaluation.frames, "frame")
    text = f"{evaluation.dataset}, {evaluation.split} split, {frames}, on {evaluation.engine}"
    return f"{text}, with {evaluation.augmentation}" if evaluation.augmentation else text


def headline(evaluation: Evaluation) -> dict[str, str]:
    scores = evaluation.scores
    figures = {
        "mIoU": percent(scores.miou),
        "Global IoU": percent(scores.global_iou),
        "Accuracy": percent(scores.accuracy),
        "Precision": percent(scores.mean_precision),
        "Recall": percent(scores.mean_recall),
        "FPR": percent(scores.mean_fpr, 2),
        "FNR": percent(scores.mean_fnr),
    }
    if evaluation.calibration_error is not None:
        figures["ECE"] = percent(evaluation.calibration_error)
    return figures


def class_table(evaluation: Evaluation) -> Table:
    """A row for each class, in their order."""
    scores = evaluation.scores
    shares = scores.pixels / max(scores.pixels.sum(), 1)
    rows = [
        (
            name,
            percent(scores.iou[index]),
            percent(scores.precision[index]),
            percent(scores.recall[index]),
            percent(scores.fpr[index], 2),
            percent(scores.fnr[index]),
            percent(shares[index], 2) if scores.pixels[index] else "absent",
        )
        for index, name in enumerate(evaluation.classes)
    ]
    absent = ", ".join(evaluation.absent)
    note = f"Absent from the labels, and left out of the means: {absent}." if absent else ""
    return Table("Classes (%)", ("Class", "IoU", "Precision", "Recall", "FPR", "FNR", "Pixels"), rows, note)


def sensor_tables(evaluation: Evaluation) -> list[Table]:
    """How the model copes when its sensors fail, as far as that was measured."""
    subsets = [(" + ".join(used), percent(miou)) for used, miou in evaluation.subsets.items()]
    degradations = [(*pair, *map(percent, mious)) for pair, mious in evaluation.degradations.items()]
    dropped = [(sensor, f"{frames:,}") for sensor, frames in evaluation.dropped.items() if frames]
    sample = f"On {counted(evaluation.degradation_frames, 'frame')}"
    if evaluation.degradation_baseline is not None:
        sample += f", whose clean mIoU is {percent(evaluation.degradation_baseline)}"
    strengths = [f"Strength {strength}" for strength in STRENGTHS]
    tables = (
        Table("Sensor subsets (%)", ("Sensors", "mIoU"), subsets),
        Table("Degradations (mIoU, %)", ("Degradation", "Sensor", *strengths), degradations, f"{sample}.", 2),
        Table("Sensors judged dead", ("Sensor", "Frames"), dropped, "Those frames were scored without them."),
    )
    return [table for table in tables if table.rows]
