"""Sequences of frames, in folders or videos, with what lies beside them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import Any

from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.flow import FLOW_SUFFIXES
from fieldsense.formats.images import IMAGE_SUFFIXES
from fieldsense.formats.trajectories import read_trajectory
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.conventions import OURS, Convention
from fieldsense.geometry.poses import Pose, between
from fieldsense.streams.folders import files, image_files, pair, subfolders
from fieldsense.streams.stamps import GAP, stamp, unbroken_runs
from fieldsense.streams.video import VIDEO_SUFFIXES, Video, is_video

FOLDERS = "rgb", "motion", "labels", "depth", "right", "flow"
TRIPLE = {"rgb": "image_data", "motion": "label_data", "residual": "flow_data"}
"""The layout of Cityscapes-Motion and KITTI-Motion, whose frames each stand alone."""


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame's files, by their kind. That of a video has its `pixels` instead."""

    sequence: str
    name: str
    paths: Mapping[str, Path]
    follows: bool
    """Whether the shot before it is its previous frame."""
    world_from_camera: Pose | None = None
    pixels: NDArray[Any] | None = field(default=None, repr=False)
    stamp: Decimal = Decimal(0)
    """That of its row in a poses.txt: the last number in its name, or its position if those repeat."""
    camera: Camera | None = None
    """Where each frame has its own."""

    @property
    def title(self) -> str:
        return f"{self.sequence}/{self.name}"


def find_sequences(source: Path) -> dict[str, Path]:
    """By name: `source` itself, if it is a sequence or a video, or else those in it."""
    if is_video(source) or _is_sequence(source):
        return {sequence_name(source): source}
    places = [*(source / name for name in subfolders(source)), *sorted(files(source, VIDEO_SUFFIXES))]
    found: dict[str, Path] = {}
    for place in (place for place in places if is_video(place) or _is_sequence(place)):
        if (other := found.setdefault(place.stem if place.is_file() else place.name, place)) != place:
            raise InputError(f"{other} and {place.name} are sequences of one name. Rename one.")
    return found


def sequence_name(place: Path) -> str:
    folder = place.resolve()
    return place.stem if place.is_file() else (folder.parent if folder.name == "rgb" else folder).name


def shots(
    name: str, place: Path, folders: Mapping[str, Path] | None = None, convention: Convention = OURS
) -> Iterator[Shot]:
    """In order of time, to be paired. `folders` holds each kind of file, if not the usual places."""
    if place.is_file():
        return filmed(name, place)
    place = place.parent if place.name == "rgb" else place
    if (place / TRIPLE["rgb"]).is_dir():
        found = paired(name, {kind: place / folder for kind, folder in TRIPLE.items()})
        return (replace(shot, follows=False) for shot in found)
    found = paired(name, folders) if folders else stored(name, place, FOLDERS)
    if len(found) > 1 and not any(shot.follows for shot in found):
        raise InputError(
            f"No frame in {found[0].paths['rgb'].parent} follows another, since the last number in "
            f"{found[0].name} is its stamp. Rename them, so that this number counts the frames."
        )
    return iter(with_poses(found, place / "poses.txt", convention))


def stored(name: str, place: Path, kinds: Sequence[str]) -> list[Shot]:
    """Those of a sequence's folder, or of a folder of images, without poses."""
    return paired(
        name, {kind: place / kind for kind in kinds} if (place / "rgb").is_dir() else {"rgb": place}
    )


def paired(name: str, folders: Mapping[str, Path]) -> list[Shot]:
    every = pair(folders, suffixes=(*IMAGE_SUFFIXES, *FLOW_SUFFIXES))
    found = in_order(name, every)
    for kind in folders:
        given = [paths for paths in every.values() if kind in paths]
        if given and found and not any("rgb" in paths for paths in given):
            raise InputError(
                f"No file in {folders[kind]} has a frame's name. Names must be equal but for the extension, "
                f"and here they are {given[0][kind].name} and {found[0].paths['rgb'].name}."
            )
    return found


def in_order(sequence: str, frames: Mapping[str, Mapping[str, Path]]) -> list[Shot]:
    """A shot for each frame that has a photograph, from the frames' files by their names."""
    names = [name for name, paths in frames.items() if "rgb" in paths]
    ordered = [(names[i], i != run[0]) for run in unbroken_runs(names) for i in run]
    stamps = [time for name, _ in ordered if (time := stamp(name)) is not None]
    if len(set(stamps)) < len(ordered):
        stamps = list(map(Decimal, range(len(ordered))))
    return [
        Shot(sequence, name, frames[name], follows, stamp=time)
        for (name, follows), time in zip(ordered, stamps, strict=True)
    ]


def filmed(name: str, path: Path) -> Iterator[Shot]:
    video, reached = Video(path), -math.inf
    for count, rgb in enumerate(video):
        follows = video.reached - reached <= GAP + 0.5
        yield Shot(name, f"{count:06d}", {"rgb": path}, follows, None, rgb, Decimal(count))
        reached = video.reached


def runs_of(shots: Iterable[Shot]) -> list[list[Shot]]:
    """Cut at the gaps."""
    runs: list[list[Shot]] = []
    for shot in shots:
        if not (shot.follows and runs):
            runs.append([])
        runs[-1].append(shot)
    return runs


def selected(shots: Iterable[Shot], keep: Callable[[Shot], bool]) -> list[Shot]:
    """Those to `keep`, with a gap wherever others were left out. The shot after a new gap is a copy."""
    kept, joined = [], False
    for shot in shots:
        if wanted := keep(shot):
            kept.append(shot if joined or not shot.follows else replace(shot, follows=False))
        joined = wanted
    return kept


def with_poses(shots: list[Shot], path: Path, convention: Convention = OURS) -> list[Shot]:
    """The shots of one sequence with what a trajectory file, if it exists, says of them."""
    if not (shots and path.exists()):
        return shots
    known, stamped = read_trajectory(path, convention)
    if not stamped:
        if len(known) != len(shots):
            raise InputError(
                f"{path} has {len(known)} poses for {len(shots)} frames, and no stamps to pair them by. "
                "Give each frame one row, or begin each row with its frame's number."
            )
        known = dict(sorted(zip((shot.stamp for shot in shots), known.values(), strict=True)))
    elif any(shot.stamp != stamp(shot.name) for shot in shots) and [*known] != [*range(len(shots))]:
        raise InputError(
            f"{path} cannot be paired with frames such as {shots[0].name}, whose names end in no number of "
            f"their own. Rename them, or stamp the rows 0 to {len(shots) - 1} in the order of the names."
        )
    posed, times = interpolated(shots, known), list(known)
    if 2 * sum(shot.world_from_camera is not None for shot in posed) < min(len(shots), len(times)):
        raise InputError(
            f"{path} runs from {times[0]} to {times[-1]}, which fits few of the frames from {shots[0].name} "
            f"to {shots[-1].name}. Give both in one unit."
        )
    return posed


def interpolated(shots: Iterable[Shot], known: Mapping[Decimal, Pose]) -> list[Shot]:
    """A shot gets a pose if its stamp has one, or lies between two with no gap. `known` is in order."""
    times = list(known)
    usual = median_low([b - a for a, b in pairwise(times)] or [Decimal(0)])

    def pose_at(time: Decimal) -> Pose | None:
        after = bisect_left(times, time)
        if near := [one for one in times[max(after - 1, 0) : after + 1] if abs(one - time) <= usual / 100]:
            return known[near[0]]
        if 0 < after < len(times) and (step := times[after] - times[after - 1]) <= GAP * usual:
            share = float((time - times[after - 1]) / step)
            return between(known[times[after - 1]], known[times[after]], share)
        return None

    return [replace(shot, world_from_camera=pose_at(shot.stamp)) for shot in shots]


def _is_sequence(path: Path) -> bool:
    own = any(any(image_files(path / folder)) for folder in ("rgb", TRIPLE["rgb"]))
    return own or (
        any(image_files(path)) and not any((path / name / "rgb").is_dir() for name in subfolders(path))
    )
