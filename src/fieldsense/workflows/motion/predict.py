"""`predict` for motion: masks for the frames of sequences or videos."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

import numpy as np

from fieldsense.datasets.description import enclosing_description
from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.motion.public import Davis
from fieldsense.datasets.rig import blaming
from fieldsense.datasets.sequences import given_sequences
from fieldsense.errors import InputError
from fieldsense.formats.masks import write_labels
from fieldsense.formats.outputs import claim
from fieldsense.formats.sealed import claim_sealed
from fieldsense.geometry.conventions import OURS
from fieldsense.reports.motion_pictures import MOVING, show_moving
from fieldsense.reports.progress import tracked
from fieldsense.robot.replay import BagShot, bag_shots
from fieldsense.robot.stages.motion import calibrated, helpers
from fieldsense.runtime.motion import Motion, MotionDetector
from fieldsense.runtime.observer import Seen, Step
from fieldsense.streams.bag import is_bag
from fieldsense.streams.folders import image_files
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import TRIPLE, Shot, sequence_name, shots
from fieldsense.streams.video import USUAL_RATE, Video, is_video, writing_video
from fieldsense.workflows.motion.load import open_model
from fieldsense.workflows.prediction import Prediction, claim_out, remove_stale, until_broken

_OVERLAY = "overlay.mp4"


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str,
    engine: str | None,
    threads: int | None,
    scales: Mapping[str, float] | None,
    topics: Mapping[str, str] | None,
    overlays: bool,
    force: bool,
) -> Prediction:
    source, out = Path(source), Path(out)
    description = None if is_bag(source) else enclosing_description(source)
    detector = open_model(Path(model), engine, threads, description=description)
    if odd := sorted((scales or {}).keys() - {"depth"}):
        raise InputError(f"--scale is for depth, not {odd[0]}.")
    sequences = _sequences(source)
    for name in sequences:
        _claim(out, name, overlays, force)
    done, started = Prediction(detector.engine), time.perf_counter()
    for name, place in sequences.items():
        try:
            every: Iterable[Shot]
            if is_bag(place):
                first, every = bag_shots(
                    place, helpers(topics or {}), topics, scales, detector.manifest.camera
                )
                detector = calibrated(detector, first.cameras)
            else:
                every = shots(name, place, convention=description.poses if description else OURS)
            answers = _answers(detector, every, (scales or {}).get("depth"), done)
            _write(detector, tracked(answers, None, name), out / name, place if overlays else None, done)
        except InputError as error:
            done.failed.append(str(error))
    if not done.frames:
        raise InputError(done.failed[0])
    done.seconds = time.perf_counter() - started
    return done


def _sequences(source: Path) -> dict[str, Path]:
    if is_bag(source):
        return {sequence_name(source): source}
    root, split = (source.parent, source.name) if source.name in SPLITS else (source, "test")
    davis = Davis(root).sequences(split) if Davis.recognises(root) else {}
    return {name: folders["rgb"] for name, folders in davis.items()} or given_sequences(source)


def _claim(out: Path, name: str, overlays: bool, force: bool) -> None:
    folder = out / name
    claim_out(out, [folder], [folder / inner for inner in ("", "rgb", TRIPLE["rgb"])])
    for path in (*image_files(folder / "motion"), *image_files(folder / "labels")):
        claim(path, force)
    if overlays:
        claim_sealed(folder / _OVERLAY, force)


def _answers(
    model: MotionDetector, every: Iterable[Shot], scale: float | None, done: Prediction
) -> Iterator[tuple[Shot, Step, Motion]]:
    """A frame that cannot be read is a gap."""

    def read(shot: Shot) -> tuple[Shot, Seen | str]:
        try:
            if isinstance(shot, BagShot):
                with blaming(shot.paths["rgb"]):
                    pixels, unit = shot.frame.decoded(), shot.frame.scales().get("depth")
                    return shot, model.observer.see(**pixels, pose=shot.world_from_camera, depth_scale=unit)
            return shot, model.observer.read(shot, scale)
        except InputError as error:
            return shot, str(error)

    def numbered() -> Iterator[tuple[int, Shot, Seen]]:
        run = 0
        for shot, seen in map_ahead(read, until_broken(every, done), 1):
            run += isinstance(seen, str) or not shot.follows
            if isinstance(seen, str):
                done.failed.append(seen)
            else:
                yield run, shot, seen

    for _, run in groupby(numbered(), lambda item: item[0]):
        waiting: deque[Shot] = deque()
        seen = (waiting.append(shot) or one for _, shot, one in run)  # type: ignore[func-returns-value]
        for step, result in model.answers(model.observer.steps(seen)):
            yield waiting.popleft(), step, result


def _write(
    model: MotionDetector,
    answers: Iterable[tuple[Shot, Step, Motion]],
    folder: Path,
    film_of: Path | None,
    done: Prediction,
) -> None:
    def save(answer: tuple[Shot, Step, Motion]) -> tuple[Step, Motion]:
        shot, step, result = answer
        write_labels(
            folder / "motion" / f"{shot.name}.png", result.moving.view(np.uint8), [(0, 0, 0), MOVING]
        )
        if result.labels is not None:
            write_labels(folder / "labels" / f"{shot.name}.png", result.labels, model.colors)
        written.add(shot.name)
        return step, result

    written: set[str] = set()
    with ExitStack() as stack:
        show = None
        for step, result in map_ahead(save, answers, 1):
            done.frames += 1
            done.faults.update(result.faults.items())
            if film_of:
                rate = Video(film_of).rate if not show and is_video(film_of) else USUAL_RATE
                show = show or stack.enter_context(writing_video(folder / _OVERLAY, step.seen.size, rate))
                show(show_moving(step.seen.observation.rgb, result.moving))
    if written:
        remove_stale([folder / "motion", folder / "labels"], written)
