"""`predict` for localisation: a trajectory for each sequence or video."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fieldsense.datasets.description import Description, enclosing_description
from fieldsense.datasets.localization.queries import query_sequences, read_upright, sized_camera
from fieldsense.datasets.rig import blaming
from fieldsense.errors import InputError
from fieldsense.formats.masks import write_labels
from fieldsense.formats.outputs import claim
from fieldsense.formats.sealed import claim_sealed, is_sealed, replacing_sealed
from fieldsense.formats.trajectories import write_kitti, write_tum
from fieldsense.reports.progress import tracked
from fieldsense.robot.replay import BagShot, bag_shots
from fieldsense.runtime.localization.base import Localizer, Location
from fieldsense.streams.bag import is_bag
from fieldsense.streams.folders import image_files
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot, sequence_name
from fieldsense.workflows.localization.load import load
from fieldsense.workflows.prediction import Prediction, claim_out, remove_stale, until_broken

_POSES, _ODOMETRY, _KITTI = "poses.txt", "odometry.txt", "kitti.txt"


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str,
    engine: str | None,
    threads: int | None,
    topics: Mapping[str, str] | None,
    kitti: bool,
    force: bool,
) -> Prediction:
    source, out = Path(source), Path(out)
    sequences: Mapping[str, Iterable[Shot]]
    if is_bag(source):
        description, sequences = None, {sequence_name(source): bag_shots(source, topics=topics)[1]}
    else:
        description, sequences = enclosing_description(source), query_sequences(source)
    localizer = load(model, engine, threads, sized_camera(description) if description else None)
    folders = [out / name for name in sequences]
    claim_out(out, folders, [folder / inner for folder in folders for inner in ("", "rgb")])
    for folder in folders:
        for path in (folder / _POSES, folder / _ODOMETRY, *image_files(folder / "labels")):
            claim(path, force)
        if kitti:
            claim_sealed(folder / _KITTI, force)
    done, started = Prediction(localizer.engine, lost=0), time.perf_counter()
    for folder, (name, shots) in zip(folders, sequences.items(), strict=True):
        answers = tracked(_answers(localizer, shots, description, done), None, name)
        _write(localizer, answers, folder, kitti, done)
    if not done.frames:
        raise InputError(done.failed[0])
    done.seconds = time.perf_counter() - started
    return done


def _answers(
    model: Localizer, shots: Iterable[Shot], description: Description | None, done: Prediction
) -> Iterator[tuple[Shot, Location]]:
    """A frame that cannot be used is a gap."""

    def read(shot: Shot) -> tuple[Shot, NDArray[Any] | InputError]:
        try:
            if isinstance(shot, BagShot):
                return shot, shot.frame.decoded()["rgb"]
            return shot, read_upright(shot, description)
        except InputError as error:
            return shot, error

    model.reset()
    for shot, rgb in map_ahead(read, until_broken(shots, done), 1):
        if not shot.follows:
            model.reset()
        try:
            if isinstance(rgb, InputError):
                raise rgb
            with blaming(shot.paths["rgb"]):
                location = model(rgb, camera=shot.camera)
        except InputError as error:
            done.failed += [str(error)] * (str(error) not in done.failed[-1:])
            model.reset()
        else:
            yield shot, location


def _write(
    model: Localizer, answers: Iterable[tuple[Shot, Location]], folder: Path, kitti: bool, done: Prediction
) -> None:
    poses, motions, names = {}, {}, set()
    for shot, location in answers:
        names.add(shot.name)
        done.frames += 1
        done.faults.update(location.faults.items())
        done.lost = (done.lost or 0) + (location.state == "lost")
        if location.world_from_camera is not None:
            poses[shot.stamp] = location.world_from_camera
        if location.previous_from_current is not None:
            motions[shot.stamp] = location.previous_from_current
        if location.labels is not None:
            write_labels(folder / "labels" / f"{shot.name}.png", location.labels, model.colors)
    if not names:
        return
    write_tum(folder / _POSES, poses)
    write_tum(folder / _ODOMETRY, motions, "this camera to the previous one")
    remove_stale([folder / "labels"], names if model.classes else ())
    if kitti:
        with replacing_sealed(folder / _KITTI) as partial:
            write_kitti(partial, poses)
    elif is_sealed(folder / _KITTI):
        (folder / _KITTI).unlink()
