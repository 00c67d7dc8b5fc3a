"""CVAT's Segmentation mask 1.1: masks in colour, and a labelmap.txt that names the colours."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.formats.masks import read_mask
from fieldsense.formats.orientation import Decoded

LABELMAP, MASKS = "labelmap.txt", "SegmentationClass"
_UNANNOTATED = "background"
_ROW = re.compile(r"(.+):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(?::[^:]*){0,2}")

Labelmap = Sequence[tuple[str, bytes]]


def read_labelmap(path: Path) -> Labelmap:
    """Each label and its colour."""
    if not path.exists():
        raise InputError(f"{path} is missing, and names the colours of the masks. Unpack the whole export.")
    rows = []
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if line and not line.startswith("#"):
            if not (row := _ROW.fullmatch(line)) or max(color := [*map(int, row.groups()[1:])]) > 255:
                raise InputError(f"{path}, line {number} should be a label and its colour: grass:0,128,0::")
            rows.append((row[1].strip(), bytes(color)))
    return rows


def read_mapped(path: Path, labelmap: Labelmap) -> Decoded:
    """A grey mask whose values are not the labelmap's colours holds the numbers of its rows."""
    mask = read_mask(path)
    pixels = mask.pixels.astype(np.int32)
    codes = (
        pixels[..., 0]
        if pixels.shape[2] == 1
        else pixels[..., 0] << 16 | pixels[..., 1] << 8 | pixels[..., 2]
    )
    used = np.unique(codes).tolist()
    if mask.palette is not None:
        colors = [bytes(mask.palette[index : index + 1]) for index in used]
    else:
        colors = [
            (code % 2**24).to_bytes(3) if pixels.shape[2] == 3 else bytes([code % 256] * 3) for code in used
        ]
    named = [[name for name, own in labelmap if own == color] for color in colors]
    if (
        pixels.shape[2] == 1
        and mask.palette is None
        and not all(named)
        and 0 <= used[0] <= used[-1] < len(labelmap)
    ):
        named = [[labelmap[row][0]] for row in used]
    for color, names in zip(colors, named, strict=True):
        if len(names) != 1:
            cause = f"gives to both {' and '.join(names)}" if names else "does not list"
            raise InputError(
                f"{path} has the colour {','.join(map(str, color))}, which {LABELMAP} {cause}. "
                "Give each label a colour of its own, and export the masks again."
            )
    labels = tuple(name for (name,) in named if name != _UNANNOTATED)
    values = np.array([0 if name == _UNANNOTATED else labels.index(name) + 1 for (name,) in named], np.uint16)
    return mask._replace(pixels=values[np.searchsorted(used, codes)][..., None], palette=None, names=labels)
