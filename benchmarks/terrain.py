"""Terrain from sound: python -m benchmarks.terrain folds|noise|speed ... --out DIR

A rerun keeps the models that are done.
"""

import argparse
import json
import logging
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import soundfile
import torch

import fieldsense
from benchmarks.speed import side_by_side
from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.metrics.terrain import SNRS_DB
from fieldsense.runtime.folder import MANIFEST
from fieldsense.sensors.classical import features
from fieldsense.sensors.sound import mono, resample
from fieldsense.streams.folders import audio_files
from fieldsense.training.transfer import load_network

_HOUR_RATE = 44_100


def trained(dataset: Path, out: Path, given: argparse.Namespace, **options: Any) -> Path:
    if not (out / MANIFEST).exists():
        budget = {"steps": given.steps} if given.steps else {"minutes": given.minutes}
        fieldsense.train(dataset, out, **budget, **options)
    return out


def fold(dataset: Path, digit: str, out: Path) -> Path:
    """Links to every recording. Those whose name starts with `digit` are the test split, as in ESC-10."""
    data = TerrainData(dataset)
    for one in (one for split in data.splits for one in data.recordings(split)):
        link = out / ("test" if one.path.name.startswith(digit) else "train") / one.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(one.path.resolve())
    (out / "dataset.yaml").write_text("task: terrain\n")
    return out


def folds(given: argparse.Namespace) -> dict[str, Any]:
    """Accuracy per recording in each fold, then the mean."""
    scores = defaultdict(list)
    for digit in given.folds:
        data = fold(given.dataset, digit, given.out / f"fold-{digit}")
        for name in given.models:
            if name in ("clips", "whole"):
                for one in fieldsense.baselines(data, whole=name == "whole").results:
                    scores[f"{one.features}, {one.classifier}, {name}"].append(one.recording_accuracy)
            else:
                model = trained(data, given.out / f"{name}-{digit}", given, model=name)
                found = fieldsense.evaluate(model, data, degradations=False)
                scores[name].append(found.recording_accuracy)
                scores[f"{name} per window"].append(found.accuracy)
    return {name: [*row, fmean(row)] for name, row in scores.items()}


def noise(given: argparse.Namespace) -> dict[str, Any]:
    """A plain model beside the default, in recorded noise that neither was trained on."""
    results = {}
    for name, config in {"plain": {"noise": {"share": 0}}, "default": {}}.items():
        model = trained(given.dataset, given.out / name, given, config=config)
        found = fieldsense.evaluate(model, given.dataset, noise=given.noise)
        recorded = np.mean([row for category, row in found.noise.items() if category != "white"], axis=0)
        results[name] = {"per window": found.accuracy, "per recording": found.recording_accuracy}
        results[name] |= found.conditions | {
            f"{snr} dB": mean for snr, mean in zip(SNRS_DB, recorded, strict=True)
        }
    return results


def speed(given: argparse.Namespace) -> dict[str, Any]:
    """A new chunk through the Python call, beside its peers; and an hour of FLAC through the command line."""
    hour = given.out / "hour.flac"
    sounds = [soundfile.read(path, dtype="float32") for path in audio_files(given.dataset / "test")]
    loop = np.concatenate([resample(mono(one), len(one) * _HOUR_RATE // rate) for one, rate in sounds])
    soundfile.write(hour, np.resize(loop, given.hour_s * _HOUR_RATE).clip(-1, 1), _HOUR_RATE)
    return {path: _speeds(Path(path), hour, given.out) for path in given.models}


def _speeds(folder: Path, hour: Path, out: Path) -> dict[str, float]:
    model, network = fieldsense.load(folder), load_network(folder)
    manifest, rng = model.manifest, np.random.default_rng(0)
    clip = rng.normal(0, 0.1, round(manifest.clip_s * manifest.rate)).astype(np.float32)
    model(clip, manifest.rate)
    window = torch.tensor(resample(clip, manifest.samples)).expand(1, manifest.window, -1)
    calls = {
        model.engine: partial(model, clip[: round(manifest.hop_s * manifest.rate)], manifest.rate),
        "eager": torch.inference_mode()(partial(network, window)),
        "classical features": partial(features, clip, manifest.rate),
    }
    times, started = side_by_side(calls), time.perf_counter()
    subprocess.run([sys.executable, "-m", "fieldsense", "predict", folder, hour, "--out", out], check=True)
    return times | {"hour, s": time.perf_counter() - started}


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["folds", "noise", "speed"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--folds", default="12345")
    parser.add_argument("--noise", type=Path)
    parser.add_argument("--hour-s", type=int, default=3600)
    models = ["fast", "terrainnet", "terrainnet++", "clips", "whole"]
    parser.add_argument("--models", nargs="+", default=models, help="For speed, model folders.")
    return parser.parse_args(words)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fieldsense").setLevel(logging.INFO)
    arguments = parse(sys.argv[1:])
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(json.dumps({"folds": folds, "noise": noise, "speed": speed}[arguments.what](arguments), indent=1))
