"""Sequences of frames, in folders or videos, with what lies beside them."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import Any

from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.flow import FLOW_SUFFIXES
from fieldsense.formats.images import IMAGE_SUFFIXES
from fieldsense.formats.trajectories import read_tum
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


def find_sequences(source: Path) -> dict[str, Path]:
    """By name: `source` itself, if it is a sequence or a video, or else those in it."""
    if is_video(source) or _is_sequence(source):
        folder = source.resolve()
        return {
            source.stem
            if source.is_file()
            else (folder.parent if folder.name == "rgb" else folder).name: source
        }
    places = [*(source / name for name in subfolders(source)), *sorted(files(source, VIDEO_SUFFIXES))]
    found: dict[str, Path] = {}
    for place in (place for place in places if is_video(place) or _is_sequence(place)):
        if (other := found.setdefault(place.stem if place.is_file() else place.name, place)) != place:
            raise InputError(f"{other} and {place.name} are sequences of one name. Rename one.")
    return found


def shots(name: str, place: Path, folders: Mapping[str, Path] | None = None) -> Iterator[Shot]:
    """In order of time. `folders` says where each kind of file is, if not in the usual places."""
    if place.is_file():
        return _filmed(name, place)
    place = place.parent if place.name == "rgb" else place
    if (place / TRIPLE["rgb"]).is_dir():
        folders = {kind: place / folder for kind, folder in TRIPLE.items()}
    folders = folders or (
        {kind: place / kind for kind in FOLDERS} if (place / "rgb").is_dir() else {"rgb": place}
    )
    every = pair(folders, suffixes=(*IMAGE_SUFFIXES, *FLOW_SUFFIXES))
    names = [frame for frame, paths in every.items() if "rgb" in paths]
    for kind in folders:
        given = [paths for paths in every.values() if kind in paths]
        if given and names and not any("rgb" in paths for paths in given):
            raise InputError(
                f"No file in {folders[kind]} has a frame's name. Names must be equal but for the extension, "
                f"and here they are {given[0][kind].name} and {every[names[0]]['rgb'].name}."
            )
    poses = _poses(place / "poses.txt", names)
    runs = [[i] for i in range(len(names))] if "residual" in folders else unbroken_runs(names)
    if "residual" not in folders and len(runs) == len(names) > 1:
        raise InputError(
            f"No frame in {folders['rgb']} follows another, since the last number in {names[0]} "
            "is its stamp. Rename them, so that this number counts the frames."
        )
    return (
        Shot(name, names[i], every[names[i]], i != run[0], poses.get(names[i])) for run in runs for i in run
    )


def _filmed(name: str, path: Path) -> Iterator[Shot]:
    video, reached = Video(path), -math.inf
    for count, rgb in enumerate(video):
        yield Shot(name, f"{count:06d}", {"rgb": path}, video.reached - reached <= GAP + 0.5, None, rgb)
        reached = video.reached


def _is_sequence(path: Path) -> bool:
    own = any(any(image_files(path / folder)) for folder in ("rgb", TRIPLE["rgb"]))
    return own or (
        any(image_files(path)) and not any((path / name / "rgb").is_dir() for name in subfolders(path))
    )


def _poses(path: Path, names: list[str]) -> dict[str, Pose]:
    """Of the frames whose stamps have one, or lie between two with no gap."""
    if not path.exists():
        return {}
    known = read_tum(path)
    times, poses = list(known), {}
    usual = median_low([b - a for a, b in pairwise(times)] or [Decimal(0)])
    for name in names:
        if (time := stamp(name)) is None:
            continue
        after = bisect_left(times, time)
        if near := [one for one in times[max(after - 1, 0) : after + 1] if abs(one - time) <= usual / 100]:
            poses[name] = known[near[0]]
        elif 0 < after < len(times) and (step := times[after] - times[after - 1]) <= GAP * usual:
            share = float((time - times[after - 1]) / step)
            poses[name] = between(known[times[after - 1]], known[times[after]], share)
    if 2 * len(poses) < min(len(names), len(times)):
        raise InputError(
            f"{path} runs from {times[0]} to {times[-1]}, which fits few of the frames from {names[0]} to "
            f"{names[-1]}. Give both in one unit."
        )
    return poses
