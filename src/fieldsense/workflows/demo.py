"""`demo`: the whole path on a generated world."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fieldsense.datasets.world import write_localization, write_motion, write_segmentation, write_terrain
from fieldsense.errors import InputError
from fieldsense.formats.outputs import MARK, write_atomically
from fieldsense.metrics.evaluation import Evaluation
from fieldsense.metrics.localization import LocalizationEvaluation
from fieldsense.metrics.motion import MotionEvaluation
from fieldsense.metrics.terrain import TerrainEvaluation
from fieldsense.workflows.evaluate import evaluate
from fieldsense.workflows.options import need_training_extra
from fieldsense.workflows.predict import predict
from fieldsense.workflows.train import train

log = logging.getLogger(__name__)

_SIGN = ".fieldsense-demo"


class _World(NamedTuple):
    """Each task has folders of its own, so that their demos can share `out`."""

    data: str
    model: str
    write: Callable[[Path], Path]
    minutes: float | None


def demo(
    task: str = "segmentation", out: Path | str = "fieldsense-demo", minutes: float | None = None
) -> Evaluation | TerrainEvaluation | MotionEvaluation | LocalizationEvaluation:
    """Generate a data set, then train, evaluate and predict, all under `out`. Its scores are synthetic.

    A model that an earlier demo left there is used again.
    """
    worlds = {
        "segmentation": _World("forest", "model", write_segmentation, 1.5),
        "terrain": _World("wheels", "terrain-model", write_terrain, 0.5),
        "motion": _World("carts", "motion-model", write_motion, 1.5),
        "localization": _World("passes", "localization-model", write_localization, None),
    }
    if not (world := worlds.get(task)):
        raise InputError(f"There is no demo of {task}. Choose from: {', '.join(worlds)}.")
    need_training_extra("demo")
    out = Path(out)
    if out.exists() and not (out / _SIGN).exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not from an earlier demo. Give --out a new folder.")
    write_atomically(out / _SIGN, MARK.encode())
    data, model, report = out / world.data, out / world.model, out / "report.html"
    if not (data / "dataset.yaml").exists():
        log.info("Generating a data set in %s.", data)
        world.write(data)
    if not model.exists():
        train(data, model, minutes=minutes or world.minutes)
    evaluation = evaluate(model, data, report=report)
    predict(model, data / "test", out / "predictions", overlays=task in ("segmentation", "motion"))
    log.info("The predictions are in %s, and the report is %s", out / "predictions", report.resolve())
    return evaluation
