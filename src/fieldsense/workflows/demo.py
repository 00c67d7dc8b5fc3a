"""`demo`: the whole path on a generated world."""

import logging
from pathlib import Path

from fieldsense.datasets.world import write_segmentation
from fieldsense.errors import InputError
from fieldsense.formats.outputs import MARK, write_atomically
from fieldsense.metrics.evaluation import Evaluation
from fieldsense.workflows.evaluate import evaluate
from fieldsense.workflows.options import need_training_extra
from fieldsense.workflows.predict import predict
from fieldsense.workflows.train import train

log = logging.getLogger(__name__)

_SIGN = ".fieldsense-demo"


def demo(task: str = "segmentation", out: Path | str = "fieldsense-demo", minutes: float = 1.5) -> Evaluation:
    """Generate a forest trail, then train, evaluate and predict, all under `out`. Its scores are synthetic.

    A model that an earlier demo left there is used again.
    """
    if task != "segmentation":
        raise InputError(f"There is no demo of {task}. Choose from: segmentation.")
    need_training_extra("demo")
    out = Path(out)
    if out.exists() and not (out / _SIGN).exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not from an earlier demo. Give --out a new folder.")
    write_atomically(out / _SIGN, MARK.encode())
    data, model, report = out / "forest", out / "model", out / "report.html"
    if not (data / "dataset.yaml").exists():
        log.info("Generating a forest trail in %s.", data)
        write_segmentation(data)
    if not model.exists():
        train(data, model, minutes=minutes)
    evaluation = evaluate(model, data, report=report)
    predict(model, data / "test", out / "predictions", overlays=True)
    log.info("The predictions are in %s, and the report is %s", out / "predictions", report.resolve())
    return evaluation
