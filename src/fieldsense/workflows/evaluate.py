"""`evaluate`: a model's scores on a labelled split."""

from collections.abc import Sequence
from pathlib import Path

from fieldsense.formats.documents import write_json
from fieldsense.formats.outputs import claim, write_atomically
from fieldsense.metrics.evaluation import Evaluation
from fieldsense.metrics.localization import LocalizationEvaluation
from fieldsense.metrics.motion import MotionEvaluation
from fieldsense.metrics.terrain import TerrainEvaluation
from fieldsense.runtime.folder import read_history, read_manifest
from fieldsense.workflows.options import for_task


def evaluate(
    model: Path | str,
    dataset: Path | str,
    *,
    split: str | None = None,
    json: Path | str | None = None,
    report: Path | str | None = None,
    sensors: str | Sequence[str] | None = None,
    engine: str | None = None,
    flip: bool = False,
    scales: Sequence[float] = (1,),
    noise: Path | str | None = None,
    degradations: bool = True,
    force: bool = False,
) -> Evaluation | TerrainEvaluation | MotionEvaluation | LocalizationEvaluation:
    """Score a model on `split`: by default `test`, or `val` if there is none.

    Args:
        json: Where to write the scores.
        report: Where to write an HTML page.
        sensors: Only these. By default all of the model's.
        flip: Whether to average with the mirrored frame.
        scales: Factors on the working size to average over.
        noise: A folder of noise by category, for terrain. By default it is generated.
        degradations: Whether to score darkness, blur, noise and the rest, which takes most of the time.
    """
    scales = tuple(scales)
    for path in filter(None, (json, report)):
        claim(Path(path), force)
    options = locals() | {"json": None, "report": None, "force": False}
    evaluation, render = for_task(read_manifest(Path(model)).task, evaluate, options)
    if json:
        write_json(Path(json), evaluation.as_dict(), force)
    if report:
        write_atomically(Path(report), render(read_history(Path(model))).encode())
    return evaluation
