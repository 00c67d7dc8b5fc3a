"""The frames that `predict` was pointed at. None of them has a pose."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fieldsense.datasets.description import Description, enclosing_description, undescribed
from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.localization.base import Place, Sequences, by_sequence
from fieldsense.datasets.localization.seven_scenes import sequence_in
from fieldsense.datasets.public import recognise
from fieldsense.datasets.sequences import given_sequences
from fieldsense.errors import InputError
from fieldsense.formats.images import IMAGE_SUFFIXES, decode
from fieldsense.formats.orientation import turn_together
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.sizes import size_of
from fieldsense.streams.folders import subfolders
from fieldsense.streams.sequences import Shot, filmed, in_order, selected, sequence_name, stored


def query_sequences(source: Path) -> dict[str, Iterable[Shot]]:
    """By name. No file is opened that holds only poses. A video is decoded as it is iterated, once."""
    if shots := sequence_in(source):
        return {shots[0].sequence: shots}
    description = enclosing_description(source)
    if description and isinstance(place := description.public, Place):
        if found := _public(description, place, source):
            return {name: _calibrated(shots, description) for name, shots in found.items()}
    elif description and _absolute(description.path) in map(_absolute, (source, source.parent)):
        source = description.root / source.name if source.name in SPLITS else description.root
    if source.is_file() and source.suffix.lower() in IMAGE_SUFFIXES:
        name = sequence_name(source.parent)
        return {name: in_order(name, {source.stem: {"rgb": source}})}
    if not description and any(recognise(source / name, Place.task) for name in subfolders(source)):
        raise undescribed(source)
    return {
        name: filmed(name, at) if at.is_file() else stored(name, at, ["rgb"])
        for name, at in given_sequences(source).items()
    }


def sized_camera(description: Description) -> Camera | None:
    """The data set's camera. One without a size is for its first frame, and is scaled for any other."""
    camera = description.camera
    for split in SPLITS if camera and not camera.size else ():
        with suppress(InputError):  # a split that is absent, or a frame that is named when its turn comes
            for shots in query_sequences(description.root / split).values():
                first = next(iter(shots), None)
                if camera and first and first.pixels is None:
                    return camera.resized(size_of(read_upright(first, description)))
    return camera


def read_upright(shot: Shot, description: Description | None) -> NDArray[Any]:
    if shot.pixels is not None:
        return shot.pixels
    return turn_together({"rgb": decode(shot.paths["rgb"])}, description.exif if description else None)["rgb"]


def _public(description: Description, place: Place, source: Path) -> Sequences:
    path, splits = _absolute(source), place.splits()
    whole = _absolute(place.root), _absolute(description.path)
    if path not in whole and not (path.name in SPLITS and path.parent in whole):
        shots = place.everything()
        return by_sequence(selected(shots, lambda shot: _absolute(shot.paths["rgb"]).is_relative_to(path)))
    split = splits[-1] if path in whole else path.name
    if split not in splits:
        raise InputError(f"{place.root} has no split named {split}. Choose from: {', '.join(splits)}.")
    found = place.sequences(split, posed=False)
    return {name: shots for name, shots in found.items() if name not in description.exclude}


def _calibrated(shots: list[Shot], description: Description) -> list[Shot]:
    return [replace(shot, camera=None) for shot in shots] if description.camera else shots


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (a link still belongs where it lies)
