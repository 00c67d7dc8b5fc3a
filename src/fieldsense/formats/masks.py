"""Label masks: files whose pixels are ids or colours, and never brightness."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fieldsense.errors import InputError
from fieldsense.formats.images import JPEG_SUFFIXES, decode, write_png
from fieldsense.formats.orientation import Decoded

UNKNOWN = 255
"""The label of a pixel that has no class."""


def read_mask(path: Path) -> Decoded:
    """Integer pixels: (H, W, 3) for a mask in colour, otherwise (H, W, 1) ids or indices into `.palette`."""
    if path.suffix.lower() in JPEG_SUFFIXES:
        raise InputError(f"{path} is a JPEG, which blends label values. Export the masks again as PNG.")
    mask = decode(path, as_mask=True)
    pixels = mask.pixels
    if pixels.dtype.kind == "f":
        if not ((np.abs(pixels) < 2**24) & (pixels == np.rint(pixels))).all():
            raise InputError(f"{path} holds values that are not whole numbers. Save the mask as integer ids.")
        pixels = pixels.astype(np.int32)
    if pixels.shape[2] == 3 and all(np.array_equal(pixels[..., 0], pixels[..., c]) for c in (1, 2)):
        pixels = np.ascontiguousarray(pixels[..., :1])
    return mask._replace(pixels=pixels)


def write_labels(path: Path, labels: NDArray[np.uint8], colors: Sequence[Sequence[int]]) -> None:
    """Write (H, W) class positions as a palette PNG, which shows in colour and reads back as positions."""
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(colors)] = colors
    image = Image.fromarray(labels)
    image.putpalette(palette.tobytes())
    write_png(path, image)
