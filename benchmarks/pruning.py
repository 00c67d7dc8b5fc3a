"""Pruning against the same extra training without it: python -m benchmarks.pruning MODEL DATASET --out DIR

A rerun resumes, and keeps the models that are done.
"""

import argparse
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import fieldsense
from benchmarks.speed import against_eager
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.runtime.folder import MANIFEST, read_manifest
from fieldsense.sensors.scale import parse_size
from fieldsense.training.operations import operations
from fieldsense.training.transfer import load_network
from fieldsense.workflows.prune import prune


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--remove", type=float, default=0.4)
    parser.add_argument("--methods", nargs="+", default=["taylor"], help="also l1 and thesis")
    parser.add_argument("--config", type=Path)
    parser.add_argument("--size", type=parse_size, default="768x384", help="for operations and times")
    parser.add_argument("--time", action="store_true", help="against the unpruned network in eager PyTorch")
    return parser.parse_args(words)


def measure(given: argparse.Namespace) -> None:
    common = {"dataset": given.dataset, "steps": given.steps, "config": given.config}
    runs = {
        f"{method}-{given.remove:g}": partial(prune, given.model, remove=given.remove, method=method)
        for method in given.methods
    } | {"unpruned": partial(fieldsense.train, start_from=given.model)}
    models = {"start": given.model}
    for name, run in runs.items():
        models[name] = given.out / f"{name}-{given.steps}steps"
        if not (models[name] / MANIFEST).exists():
            run(out=models[name], **common)

    whole = operations(load_network(given.model), given.size)
    for name, model in models.items():
        scored = fieldsense.evaluate(model, given.dataset, split="test", degradations=False)
        count = operations(load_network(model), given.size)
        print(
            f"{name}: test mIoU {100 * scored.miou:.2f} on {scored.engine}, {count / 1e9:.2f} GMAC "
            f"({count / whole - 1:+.1%}), {read_manifest(model).parameters / 1e6:.2f} M parameters"
        )
        if given.time and name != "start":
            times = against_eager(model, SegmentationData(given.dataset), given.size, given.model)
            (engine, ours), (_, eager) = times.items()
            print(f"  {ours:.1f} ms on {engine}, {eager:.1f} ms unpruned and eager: {eager / ours:.1f}x")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fieldsense").setLevel(logging.INFO)
    measure(parse())
