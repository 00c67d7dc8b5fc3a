"""A VLocNet on the validation frames: while it trains, on each engine, and for its report."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.engines.graph import Graph
from fieldsense.geometry.poses import inverse
from fieldsense.metrics.localization import Track
from fieldsense.metrics.trajectories import Poses, pose_errors
from fieldsense.networks.localization.poses import normalised, relative
from fieldsense.runtime.folder import History
from fieldsense.runtime.localization.regression import Regressor, disagreement, network_input
from fieldsense.runtime.manifest import LocalizationManifest
from fieldsense.scoring.localization import Navigator
from fieldsense.streams.sequences import Shot
from fieldsense.training.localization.batches import as_vector
from fieldsense.training.localization.loss import distances
from fieldsense.training.localization.objective import Objective

_CURVE_FRAMES = 32
_LEAST = 1e-4


class Validation:
    def __init__(
        self,
        manifest: LocalizationManifest,
        data: LocalizationData,
        runs: Sequence[Sequence[Shot]],
        wanted: Collection[Shot],
        check_frames: int,
    ) -> None:
        assert manifest.regression
        self._manifest, self._data, self._runs, self._check_frames = manifest, data, runs, check_frames
        self.shots = [shot for run in runs for shot in run if shot in wanted]
        before = {b: a for run in runs for a, b in pairwise(run)}
        # Pairs of neighbours from all along the validation frames.
        stride = 2 * -(-len(self.shots) // _CURVE_FRAMES)
        few = [shot for i, shot in enumerate(self.shots) if i % stride < 2]
        frames = [data.read(shot, only_rgb=True) for shot in few]
        poses = np.array([shot.world_from_camera for shot in few])
        poses[:, :3, 3] -= manifest.regression.origin
        self._few = (
            torch.tensor(np.array([network_input(manifest, one.rgb, one.camera) for one in frames])),
            torch.tensor(np.array([as_vector(pose) for pose in poses])),
            torch.tensor([i - (i > 0 and before.get(shot) is few[i - 1]) for i, shot in enumerate(few)]),
        )

    def scores(self, graph: Graph) -> list[float]:
        """Minus the log of each mean error, so that 0.1 less is a tenth more error, and ten times the mIoU.

        A median of so few frames would jump with the least noise.
        """
        evaluation = (
            self._navigator(self._manifest, graph).sample(self._check_frames).evaluate("", "val", False)
        )
        truth, estimate, motion, true_motion = _stacked(evaluation.tracks)
        errors = np.array([*pose_errors(truth, estimate), *pose_errors(true_motion, motion)])
        means = [np.nanmean(row) for row in errors if not np.isnan(row).all()]
        return [-math.log(mean + _LEAST) for mean in means] + [10 * (evaluation.miou or 0)]

    def finish(
        self, manifest: LocalizationManifest, graph: Graph, out: Path, history: History
    ) -> tuple[LocalizationManifest, str]:
        """The manifest with its scores and the scale of `quality`, and the report."""
        assert manifest.regression
        gaps = [
            disagreement(*step)
            for track in self._navigator(manifest, graph).tracks()
            for step in zip(track.estimate, track.estimate[1:], track.motion[1:], strict=False)
            if np.isfinite(step).all()
        ]
        if gaps:
            step_m, step_rad = np.maximum(np.median(gaps, axis=0), _LEAST).tolist()
            regression = manifest.regression.model_copy(update={"step_m": step_m, "step_rad": step_rad})
            manifest = manifest.model_copy(update={"regression": regression})
        return self._navigator(manifest, graph).validated(str(out), history)

    def _navigator(self, manifest: LocalizationManifest, graph: Graph) -> Navigator:
        return Navigator(Regressor(manifest, graph), self._data, self._runs, {*self.shots})

    def curves(self, objective: Objective, tasks: Collection[str], device: str) -> dict[str, float]:
        rgb, poses, partners = (x.to(device) for x in self._few)
        if {*tasks} == {"semantics"}:
            return {}
        answer, found = objective.answer(rgb, partners, tasks), {}
        moved = partners != torch.arange(len(rgb), device=device)
        if answer.pose is not None:
            found["median"] = distances(normalised(answer.pose), poses)
        if answer.motion is not None and moved.any():
            found["rpe"] = distances(normalised(answer.motion), relative(poses[partners], poses))[moved]
        values: dict[str, float] = {}
        for name, errors in found.items():
            metres, chord = errors.quantile(0.5, dim=0).tolist()
            values |= {f"{name}_m": metres, f"{name}_deg": float(np.degrees(4 * np.arcsin(chord / 2)))}
        return values


def _stacked(tracks: Sequence[Track]) -> tuple[Poses, ...]:
    """The true and estimated poses of all frames, then their estimated and true motion."""
    truth, estimate, motion = (
        np.vstack([getattr(track, name) for track in tracks]) for name in ("truth", "estimate", "motion")
    )
    # A track's first frame has no estimated motion, so its true one does not count.
    return truth, estimate, motion, inverse(np.roll(truth, 1, axis=0)) @ truth
