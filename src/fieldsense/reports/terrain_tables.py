"""A terrain evaluation in words and tables, for the terminal and the HTML report alike."""

import numpy as np

from fieldsense.metrics.terrain import SNRS_DB, TerrainEvaluation
from fieldsense.reports.tables import Table, counted, percent


def summary(evaluation: TerrainEvaluation) -> str:
    windows, recordings = (int(scores.matrix.sum()) for scores in (evaluation.windows, evaluation.recordings))
    amount = f"{counted(windows, 'window')} of {counted(recordings, 'recording')}"
    return f"{evaluation.dataset}, {evaluation.split} split, {amount}, on {evaluation.engine}"


def headline(evaluation: TerrainEvaluation) -> dict[str, str]:
    matrix = evaluation.windows.matrix
    figures = {
        "Per window": percent(evaluation.accuracy),
        "Per recording": percent(evaluation.recording_accuracy),
        "No answer": percent(matrix[:, -1].sum() / max(matrix.sum(), 1)),
    }
    if evaluation.pauses:
        figures["Pauses as silence"] = percent(evaluation.silent_pauses / evaluation.pauses)
    return figures


def class_table(evaluation: TerrainEvaluation) -> Table:
    scores = evaluation.windows
    rows = [
        (name, percent(scores.precision[i]), percent(scores.recall[i]), f"{scores.matrix[i].sum():,}")
        for i, name in enumerate(evaluation.classes)
    ]
    note = f"Left out as pauses: {counted(evaluation.pauses, 'window')}." if evaluation.pauses else ""
    return Table("Classes (%)", ("Class", "Precision", "Recall", "Windows"), rows, note)


def noise_tables(evaluation: TerrainEvaluation) -> list[Table]:
    """How the model copes with worse sound, if that was measured."""
    if not evaluation.noise:
        return []
    sample = f"On {counted(evaluation.sample_windows, 'window')}"
    rows = [*evaluation.noise.items(), ("(mean)", np.mean(list(evaluation.noise.values()), axis=0))]
    return [
        Table(
            "Microphones (%)",
            ("Sound", "Per window"),
            [(name, percent(accuracy)) for name, accuracy in evaluation.conditions.items()],
            f"{sample}.",
        ),
        Table(
            "Noise by SNR (% per window)",
            ("Noise", *(f"{snr_db} dB" for snr_db in SNRS_DB)),
            [(name, *map(percent, row)) for name, row in rows],
            f"{sample}, with {evaluation.noise_source}.",
        ),
    ]
