"""EXIF rotation, applied so that the files of one frame stay aligned."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError

Untagged = Literal["upright", "stored"]
"""What a file with no rotation tag matches: its photo as a viewer shows it, or as the pixels are stored."""


class Decoded(NamedTuple):
    """A file's (H, W, C) pixels, already turned by its own EXIF `orientation`."""

    path: Path
    pixels: NDArray[Any]
    orientation: int = 1
    palette: NDArray[np.uint8] | None = None
    names: tuple[str, ...] | None = None
    """For labels from a tool: those of the values from 1 on. 0 is then what nobody annotated."""


def turn(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """From stored pixels to those that a viewer shows."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


def turn_together(files: Mapping[str, Decoded], untagged: Untagged | None = None) -> dict[str, NDArray[Any]]:
    """The pixels of one frame's files, all upright.

    Some tools honour a photo's rotation tag and some do not, so a mask or a depth map with no tag may lie
    either way. After a quarter turn its shape tells which. Otherwise `untagged` must.
    """
    photo = next((file for file in files.values() if file.orientation != 1), None)
    pixels = {name: file.pixels for name, file in files.items()}
    for name, file in files.items():
        if photo and file.orientation == 1 and (untagged or _told_by_shape(file, photo)) == "stored":
            pixels[name] = turn(file.pixels, photo.orientation)
    return pixels


def _told_by_shape(file: Decoded, photo: Decoded) -> Untagged:
    (h, w), (photo_h, photo_w) = file.pixels.shape[:2], photo.pixels.shape[:2]
    agreement = (w - h) * (photo_w - photo_h)
    # Some tools state a photo's stored size, though its shapes were drawn upright.
    if photo.orientation >= 5 and (agreement if file.names is None else agreement > 0):
        return "upright" if agreement > 0 else "stored"
    raise InputError(
        f"{photo.path} has an EXIF rotation and {file.path} has none, so they may not line up.\n"
        "Save both the same way up with no tag. Or, in a data set's YAML, add `exif: upright` if the second "
        "matches the photo as a viewer shows it, and `exif: stored` if not."
    )
