"""Localisers beside two baselines, in one run: python -m benchmarks.localization DATASET MODEL...

Each gets every test frame in turn, already decoded. `--strangers` is a folder of images of other places.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F

import fieldsense
from benchmarks.speed import side_by_side
from fieldsense.datasets.localization.layout import Frame, LocalizationData
from fieldsense.formats.images import read_image
from fieldsense.geometry.poses import Pose, inverse
from fieldsense.metrics.localization import PoseScores
from fieldsense.networks.encoders import create_encoder
from fieldsense.networks.localization.fusion import Past
from fieldsense.runtime.localization.base import Localizer, Location
from fieldsense.runtime.localization.mapped import MapLocalizer
from fieldsense.runtime.localization.regression import network_input
from fieldsense.scoring.localization import track_of
from fieldsense.sensors.sizes import size_of
from fieldsense.streams.folders import image_files
from fieldsense.streams.sequences import Shot
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network

_RETRIEVED = 5


class Baselines:
    """The nearest image by ResNet-18's features; and SIFT against the five nearest, with depth, then PnP."""

    def __init__(self, data: LocalizationData, pretrained: bool) -> None:
        started = time.perf_counter()
        self._network = create_encoder("resnet18.a1_in1k", pretrained, num_classes=0).eval()
        self._sift, self._matcher = cv2.SIFT.create(), cv2.BFMatcher()
        shots = [shot for run in data.runs("train") for shot in run if shot.world_from_camera is not None]
        self._poses = [shot.world_from_camera for shot in shots]
        mapped = [self._mapped(data.read(shot), shot.world_from_camera) for shot in shots]
        looks, self._points, self._descriptors = zip(*mapped, strict=True)
        self._looks, self.mapping_s = np.array(looks), time.perf_counter() - started

    def nearest(self, frame: Frame) -> Location:
        return Location("found", self._poses[(self._looks @ self._look(frame)).argmax()])

    def solved(self, frame: Frame) -> Location:
        (pixels, descriptors), seen, points = self._features(frame), [], []
        for view in np.argsort(-self._looks @ self._look(frame))[:_RETRIEVED]:
            if len(descriptors) and len(self._descriptors[view]) > 1:
                for best, second in self._matcher.knnMatch(descriptors, self._descriptors[view], 2):
                    if best.distance < 0.8 * second.distance:
                        seen.append(pixels[best.queryIdx])
                        points.append(self._points[view][best.trainIdx])
        if len(seen) < 6:
            return Location()
        lens = frame.camera.matrix, frame.camera.coefficients
        found, turn, shift, _ = cv2.solvePnPRansac(
            np.array(points), np.array(seen), *lens, iterationsCount=1000
        )
        from_world = np.vstack([np.column_stack([cv2.Rodrigues(turn)[0], shift]), [0, 0, 0, 1]])
        return Location("found", inverse(from_world)) if found else Location()

    def _mapped(self, frame: Frame, pose: Pose) -> tuple[Any, Any, Any]:
        pixels, descriptors = self._features(frame)
        depth_m = frame.depth_m[pixels[:, 1].astype(int), pixels[:, 0].astype(int)]
        points = np.column_stack([frame.camera.rays(pixels), np.ones(len(pixels))]) * depth_m[:, None]
        return (
            self._look(frame),
            (points @ pose[:3, :3].T + pose[:3, 3])[depth_m > 0],
            descriptors[depth_m > 0],
        )

    @torch.inference_mode()
    def _look(self, frame: Frame) -> Any:
        small = cv2.resize(frame.rgb, (224, 224), interpolation=cv2.INTER_AREA)
        return F.normalize(self._network(normalise(torch.tensor(small[None]))))[0].numpy()

    def _features(self, frame: Frame) -> tuple[Any, Any]:
        points, descriptors = self._sift.detectAndCompute(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), None)
        return np.reshape([point.pt for point in points], (-1, 2)), descriptors if points else np.zeros(
            (0, 128)
        )


def scored(
    runs: Sequence[Sequence[tuple[Shot, Frame]]],
    answer: Callable[[Frame], Location],
    reset: Callable[[], None],
) -> dict[str, float]:
    answer(runs[0][0][1])  # to warm up
    tracks, started = [], time.perf_counter()
    for run in runs:
        reset()
        tracks.append(track_of([shot for shot, _ in run], [answer(frame) for _, frame in run]))
    ms, scores = 1000 * (time.perf_counter() - started) / sum(map(len, runs)), PoseScores.of(tracks)
    return {
        "median cm": 100 * scores.median_m,
        "median degrees": scores.median_deg,
        "outside 5 cm and 5 degrees": round((1 - scores.within) * scores.frames),
        "lost": scores.lost,
        "worst cm": 100 * scores.worst_m,
        "RPE cm": 100 * scores.rpe_m,
        "mean ms": ms,
    }


def grown(model: MapLocalizer, times: int) -> MapLocalizer:
    """With further places, far away. They are its own views, with their descriptors shuffled."""
    own, atlas, rng = model.atlas, model.atlas, np.random.default_rng(0)
    for copy in range(1, times):
        looks, descriptors = (rng.permutation(values, axis=1) for values in (own.looks, own.descriptors))
        poses = own.poses + 1000 * copy * np.eye(4, k=3)
        atlas = atlas.joined(replace(own, poses=poses, looks=looks, descriptors=descriptors))
    return MapLocalizer(model.manifest, model.graph, atlas)


def streamed(model: Localizer) -> tuple[Callable[[Frame], Location], Callable[[], None]]:
    return lambda frame: model(frame.rgb, camera=frame.camera), model.reset


def alone(model: Localizer) -> tuple[Callable[[Frame], Location], Callable[[], object]]:
    return lambda frame: model.reset() or model(frame.rgb, camera=frame.camera), list


def strangers(model: Localizer, folder: Path, known: Sequence[Frame]) -> dict[str, float]:
    """Each comes right after a frame of the mapped place, as if the robot had been carried off."""
    posed = []
    for path, frame in zip(sorted(image_files(folder)), cycle(known)):
        model(frame.rgb)
        posed.append(model(cv2.resize(read_image(path), size_of(frame.rgb))).world_from_camera is not None)
    return {"strangers": len(posed), "strangers given a pose": sum(posed)}


@torch.inference_mode()
def against_eager(folder: Path, model: Localizer, frame: Frame) -> dict[str, float]:
    """The eager network gets its input ready made, and keeps the previous frame's features too."""
    network = load_network(folder)
    x = normalise(torch.tensor(network_input(model.manifest, frame.rgb, frame.camera)[None]))
    past = Past(network(x).memory)
    calls = {
        f"whole call on {model.engine}": lambda: model(frame.rgb),
        "eager network": lambda: network(x, past),
    }
    return side_by_side(calls, rounds=2)


def main(words: Sequence[str]) -> dict[str, dict[str, float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--strangers", type=Path)
    parser.add_argument("--untrained", action="store_true", help="Download no weights.")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args(words)
    data = LocalizationData(given.dataset)
    runs = [[(shot, data.read(shot, only_rgb=True)) for shot in run] for run in data.runs("test")]
    baselines, models = (
        Baselines(data, not given.untrained),
        {path: fieldsense.load(path) for path in given.models},
    )
    methods = {"nearest image": (baselines.nearest, list), "SIFT and PnP": (baselines.solved, list)}
    for path, model in models.items():
        methods |= {str(path): streamed(model), f"{path}, each frame alone": alone(model)}
        if isinstance(model, MapLocalizer):
            large = grown(model, 10)
            methods |= {
                f"{path}, tenfold": streamed(large),
                f"{path}, tenfold, each frame alone": alone(large),
            }
    rounds = [{name: scored(runs, *method) for name, method in methods.items()} for _ in range(given.rounds)]
    results = {
        name: rounds[0][name] | {"mean ms": float(np.median([one[name]["mean ms"] for one in rounds]))}
        for name in methods
    }
    results["SIFT and PnP"]["mapping s"] = baselines.mapping_s
    known = [frame for run in runs for _, frame in run]
    for path, model in models.items():
        if model.manifest.regression:
            results[str(path)] |= against_eager(path, model, known[0])
        elif given.strangers:
            results[str(path)] |= strangers(model, given.strangers, known)
    return results


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1:]), indent=1))
