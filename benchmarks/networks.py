"""Every network and fusion under one budget: python -m benchmarks.networks DATASET --out DIR

The data set has two sensors. A rerun resumes, and keeps the models that are done.
"""

import argparse
import json
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fieldsense
from benchmarks.speed import model_at
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.engines.graph import Graph, timings_ms
from fieldsense.engines.variants import VARIANTS, callers
from fieldsense.networks.registry import ARCHITECTURES, EXPERT_FUSIONS, EXPERTS
from fieldsense.runtime.folder import MANIFEST
from fieldsense.scoring.segmentation import Examiner
from fieldsense.sensors.scale import parse_size
from fieldsense.training.operations import operations
from fieldsense.training.transfer import load_network

CONFIG = {
    "batch_size": 8,
    "crop": [160, 160],
    "check_frames": 4,  # every row is run on one engine, so the others need no careful trial
}
_ONE_SENSOR = "upnet", "adapnet", "adapnet++"
_EXPERT_SHARE = 0.44
"""As one command would share the steps out. Trained once, the experts are the same in every fusion,
so `average` and `maximum`, which learn nothing, leave the rest unspent."""


def runs(given: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """What `train` is given, for each row."""
    sensors = SegmentationData(given.dataset).inputs
    each = round(_EXPERT_SHARE * given.steps)
    experts = {sensor: given.out / f"expert-{sensor}" for sensor in sensors}
    rows = {}
    for name in given.models:
        rows[name] = {"model": name, "steps": given.steps, "config": CONFIG}
        if name in _ONE_SENSOR:
            rows[name]["sensors"] = sensors[:1]
        elif name == "stack":
            rows[name]["config"] = CONFIG | {"network": {"expert": given.expert}}
        elif name in EXPERT_FUSIONS:
            rows[name] |= {
                "steps": given.steps - each * len(sensors),
                "config": CONFIG | {"experts": experts},
            }
    first = {
        folder.name: {"model": given.expert, "sensors": [sensor], "steps": each, "config": CONFIG}
        for sensor, folder in experts.items()
        if EXPERT_FUSIONS.keys() & rows.keys()
    }
    return first | rows


def figures(folder: Path, given: argparse.Namespace) -> dict[str, Any]:
    model = fieldsense.load(folder)
    model.graph = Graph(folder, VARIANTS[given.engine], callers=callers())
    data = SegmentationData(given.dataset, model.sensors)
    (miou,) = Examiner(model, data, data.frames("test")).subset_scores([model.sensors]).values()
    return {
        "sensors": ", ".join(model.inputs),
        "steps": model.manifest.training.steps,
        "mIoU": round(100 * miou, 1),
        "M parameters": round(model.manifest.parameters / 1e6, 1),
        "GMAC": round(operations(load_network(folder), given.size) / 1e9, 1),
    }


def latency(folder: Path, given: argparse.Namespace) -> float:
    model, frames = model_at(folder, SegmentationData(given.dataset), given.size, given.engine)
    return round(float(np.median(timings_ms(partial(model, frames), seconds=1.5))), 1)


def measure(given: argparse.Namespace) -> None:
    for name, options in runs(given).items():
        folder, saved = given.out / name, given.out / f"{name}.json"
        if not (folder / MANIFEST).exists():
            fieldsense.train(given.dataset, folder, **options)
        if not saved.exists():
            saved.write_text(json.dumps(figures(folder, given)))
        row = json.loads(saved.read_text())
        if given.time:
            row["ms"] = latency(folder, given)
        print(name, json.dumps(row), flush=True)


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=300, help="for each row, all stages together")
    parser.add_argument("--models", nargs="+", choices=ARCHITECTURES, default=list(ARCHITECTURES))
    parser.add_argument("--expert", choices=EXPERTS, default="fast", help="what the fusions are made of")
    parser.add_argument("--size", type=parse_size, default="768x384", help="for operations and times")
    parser.add_argument("--engine", choices=VARIANTS, default="openvino-bf16")
    parser.add_argument("--time", action="store_true", help="on a quiet machine, once all are trained")
    return parser.parse_args(words)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fieldsense").setLevel(logging.INFO)
    measure(parse())
