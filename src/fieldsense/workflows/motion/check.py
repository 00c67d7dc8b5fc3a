"""`check` for motion."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from fieldsense.datasets.motion.audit import MotionAudit, SplitAudit
from fieldsense.datasets.motion.layout import MotionData
from fieldsense.errors import InputError
from fieldsense.reports.motion_pictures import show_moving, show_residual
from fieldsense.reports.pictures import Picture
from fieldsense.runtime.manifest import Architecture, MotionManifest
from fieldsense.runtime.observer import Observer, Step
from fieldsense.scoring.motion_survey import Survey, check_flow, sample_pairs, survey
from fieldsense.sensors.scale import default_size
from fieldsense.streams.sequences import Shot

_ROWS, _WIDTH = 8, 400


def check(dataset: Path | str) -> tuple[MotionAudit, Picture | None]:
    data = MotionData(dataset)
    runs = {
        split: data.labelled_runs(split) if split == "train" else data.runs(split) for split in data.splits
    }
    surveys = {split: survey(data, split, own, _has_flow(own), strict=False) for split, own in runs.items()}
    errors = [error for found in surveys.values() for error in found.errors]
    warnings = [warning for found in surveys.values() for warning in found.warnings]
    splits = {split: SplitAudit.of(runs[split], found.motion) for split, found in surveys.items()}
    names = [{run[0].sequence for run in own if "residual" not in run[0].paths} for own in runs.values()]
    if shared := sorted(names[0].intersection(set().union(*names[1:]))):
        warnings.append(
            f"Two splits have a sequence named {shared[0]}. If it is one scene, scores will flatter."
        )
    for split, own in splits.items():
        if (own.depth or own.poses) and not data.description.camera:
            warnings.append(
                f"{split}: training cannot use depth and poses without a `camera` in {data.description.path}."
            )
        if own.labelled > 2 * own.paired:
            warnings.append(
                f"{split}: only {own.paired} of {own.labelled} labelled frames follow another frame."
            )

    first, steps = data.splits[0], []
    try:
        steps = _steps(data, runs[first], surveys[first]) if surveys[first].shots else []
    except InputError as error:
        errors.append(str(error))
    posed = [step.ego for _, step in steps if step.seen.observation.world_from_camera is not None]
    if 2 * posed.count("depth") > len(posed):
        warnings.append(
            "The flow contradicts poses.txt, which is then overruled. Poses are camera to world, in OpenCV's "
            "axes and in metres."
        )
    audit = MotionAudit(
        data.description.name, data.synthetic, data.classes, splits, list(dict.fromkeys(errors)), warnings
    )
    rows = []
    for shot, step in steps:
        with suppress(InputError):  # already among the errors
            rows.append(_row(data, shot, step))
    return audit, np.vstack(rows) if rows else None


def _has_flow(runs: Sequence[Sequence[Shot]]) -> bool:
    """For every frame that follows another, so that it could be trained on."""
    return any(run[1:] for run in runs) and all("flow" in shot.paths for run in runs for shot in run[1:])


def _steps(data: MotionData, runs: Sequence[Sequence[Shot]], found: Survey) -> list[tuple[Shot, Step]]:
    """A few frames as a model would see them."""
    manifest = MotionManifest(
        architecture=Architecture(name="fast"),
        size=default_size(found.size),
        depth=data.depth_sensor(runs),
        flow="stored" if _has_flow(runs) else "dis",
    )
    observer = Observer(manifest, None, description=data.description)
    check_flow(observer, runs)
    pairs = sample_pairs(runs, _ROWS) or [
        (shot, shot) for shot in found.shots[:_ROWS] if "residual" in shot.paths
    ]
    return [(b, observer.step(observer.read(b), observer.step(observer.read(a), None))) for a, b in pairs]


def _row(data: MotionData, shot: Shot, step: Step) -> Picture:
    """The frame, its mask over it, and its flow without the camera's part."""
    rgb = step.seen.observation.rgb
    marked = show_moving(rgb, data.masks(shot)[0] == 1) if "motion" in shot.paths else rgb
    size = _WIDTH, max(round(_WIDTH * rgb.shape[0] / rgb.shape[1]), 1)
    return np.hstack(
        [
            cv2.resize(one, size, interpolation=cv2.INTER_AREA)
            for one in (rgb, marked, show_residual(step.cues))
        ]
    )
