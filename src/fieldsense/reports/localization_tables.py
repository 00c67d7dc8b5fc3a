"""A localisation evaluation in words and tables, for the terminal and the HTML report alike."""

import math
from collections.abc import Iterable

from fieldsense.metrics.localization import WITHIN_DEG, WITHIN_M, LocalizationEvaluation, PoseScores
from fieldsense.reports.tables import Table, counted, percent

_MOST_SEQUENCES = 30
_COLUMNS = "Frames", "Lost", "Median cm", "Median °", "Within %", "Worst cm"
_WITHIN = f"{100 * WITHIN_M:g} cm, {WITHIN_DEG}°"


def summary(evaluation: LocalizationEvaluation) -> str:
    frames, ms = counted(evaluation.scores.frames, "frame"), evaluation.ms_per_frame
    text = f"{evaluation.dataset}, {evaluation.split} split, {frames}, on {evaluation.engine}"
    return text + f", {ms:.1f} ms a frame" * math.isfinite(ms)


def headline(evaluation: LocalizationEvaluation) -> dict[str, str]:
    """Each figure has its unit."""
    scores = evaluation.scores
    return {
        "Median error": _figure(100 * scores.median_m, 1, " cm"),
        "Median turn": _figure(scores.median_deg, 2, "°"),
        f"Within {_WITHIN}": _figure(100 * scores.within, 1, "%"),
        "Lost": f"{scores.lost:,}",
        "Worst": _figure(100 * scores.worst_m, 1, " cm"),
        **({} if evaluation.miou is None else {"Classes' mIoU": _figure(100 * evaluation.miou, 1, "%")}),
    }


def tables(evaluation: LocalizationEvaluation) -> list[Table]:
    scores, retrieval = evaluation.scores, evaluation.retrieval
    scored = (pair for pair in evaluation.sequences.items() if pair[1].frames)
    sequences = sorted(scored, key=lambda pair: (pair[1].within, -pair[1].median_m))[:_MOST_SEQUENCES]
    methods = [("This model", scores), ("Nearest image", retrieval)] if retrieval else []
    baseline = "Nearest image gives each frame the pose of the mapped image that is most like it."
    every = (
        _scores("Sequences, worst first", "Sequence", sequences if len(sequences) > 1 else []),
        _scores("Beside retrieval", "Pose from", methods, baseline),
        _scores("Degradations", "Frames with", evaluation.degradations.items()),
        _trajectory(scores),
    )
    return [table for table in every if table.rows]


def _scores(title: str, heading: str, named: Iterable[tuple[str, PoseScores]], note: str = "") -> Table:
    rows = [
        (
            name,
            f"{scores.frames:,}",
            f"{scores.lost:,}",
            _figure(100 * scores.median_m, 1),
            _figure(scores.median_deg, 2),
            percent(scores.within),
            _figure(100 * scores.worst_m, 1),
        )
        for name, scores in named
    ]
    return Table(title, (heading, *_COLUMNS), rows, note)


def _trajectory(scores: PoseScores) -> Table:
    rows = [
        ("ATE", _figure(100 * scores.ate_m, 1, " cm"), ""),
        ("RPE", _figure(100 * scores.rpe_m, 1, " cm"), _figure(scores.rpe_deg, 2, "°")),
        ("Drift", _figure(scores.drift_percent, 2, "%"), _figure(scores.drift_deg_per_m, 4, "°/m")),
    ]
    note = "Without lost frames. ATE is not aligned, and RPE is from frame to frame."
    if lengths := scores.drift_lengths_m:
        note += f" Drift is over {' to '.join(f'{one:g}' for one in sorted({lengths[0], lengths[-1]}))} m."
    return Table("Trajectory", ("Error", "Position", "Turn"), [row for row in rows if row[1] != "-"], note)


def _figure(value: float, decimals: int, unit: str = "") -> str:
    """A median is infinite when half of the frames are lost."""
    return "-" if math.isnan(value) else "lost" if math.isinf(value) else f"{value:,.{decimals}f}{unit}"
