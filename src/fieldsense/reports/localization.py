"""The HTML report on a localisation model."""

from collections.abc import Sequence

from fieldsense.metrics.localization import LocalizationEvaluation, scored_errors
from fieldsense.metrics.trajectories import Floats
from fieldsense.reports.curves import Curve, draw_curves
from fieldsense.reports.facts import model_facts
from fieldsense.reports.localization_plots import draw_cumulative, draw_errors, draw_trajectories
from fieldsense.reports.localization_tables import headline, summary, tables
from fieldsense.reports.page import render_page
from fieldsense.reports.tables import Table
from fieldsense.runtime.folder import History
from fieldsense.runtime.manifest import LocalizationManifest

_CURVES = (
    Curve("loss", "Loss"),
    Curve("median_m", "Median error (cm)", 100),
    Curve("median_deg", "Median turn (°)"),
    Curve("rpe_m", "Error of motion (cm)", 100),
    Curve("lr", "Learning rate"),
)


def render_localization(
    evaluation: LocalizationEvaluation,
    manifest: LocalizationManifest,
    history: History,
    mapped: Floats | None = None,
    notes: Sequence[Table] = (),
) -> str:
    """`mapped` are the (N, 3) positions of the cameras that the model has learned or mapped from."""
    tracks, plots = evaluation.tracks, {}
    if scored_errors(tracks).size:
        plots = {
            "trajectories": draw_trajectories(tracks, mapped),
            "errors": draw_errors(tracks),
            "cumulative": draw_cumulative(tracks),
        }
    return render_page(
        "localization.html",
        title=evaluation.model,
        subtitle=summary(evaluation),
        synthetic=evaluation.synthetic,
        headline=headline(evaluation),
        tables=[*tables(evaluation), *notes],
        plots=plots,
        curves=draw_curves(history, _CURVES),
        facts=model_facts(manifest),
    )
