"""From the values in a mask to class positions."""

import colorsys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import Color, Description, Value, value_text
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.formats.masks import UNKNOWN
from fieldsense.formats.orientation import Decoded

_UNLISTED = -1
_LABELME_IGNORE, _LABELME_BACKGROUND = "__ignore__", "_background_"
_DISTINCT = (
    "4e9be6 f28e2b 3fa34d e03c3c 9467d9 ffe119 42d4c8 f032c6 9a6324 bfef45 "
    "1f3fb0 fabed4 0b7a75 dcbeff 8c1030 aaffc3 808000 ffd8b1 9aa0a6 5b2a86"
)


class UnlistedValues(InputError):
    """A mask holds values that are neither a class nor ignored."""

    def __init__(self, path: Path, values: Iterable[Value], description: Description, others: int = 0):
        self.values = sorted(values)
        shown = ", ".join(map(value_text, self.values[:6]))
        ignore = ", ".join(map(value_text, [*description.ignored, *self.values]))
        remedy = f"Add each to a class in {description.path}, or skip them with `ignore: [{ignore}]`."
        if len(self.values) > 6:
            shown += f" and {len(self.values) - 6} more"
            remedy = f"Add them to {description.path}. If the mask was resized or blurred, export it again."
        where = f"{path} and {others} more hold" if others else f"{path} holds"
        super().__init__(f"{where} label values that are in no class: {shown}. {remedy}")


def class_colors(description: Description) -> tuple[Color, ...]:
    """Display colours: those asked for, else those in the masks, else ones that are easy to tell apart."""
    return tuple(
        description.colors.get(name)
        or (values[0] if isinstance(values[0], tuple) else distinct_color(position))
        for position, (name, values) in enumerate(description.classes.items())
    )


class LabelTable:
    """Looks masks up in a description's `classes` and `ignore`."""

    def __init__(self, description: Description) -> None:
        self._description = description
        groups = [*enumerate(description.classes.values()), (UNKNOWN, description.ignored)]
        table = sorted((int(_code(np.array(v, ndmin=1))), i) for i, values in groups for v in values)
        self._codes = np.array([code for code, _ in table], np.int32)
        self._positions = np.array([position for _, position in table], np.int16)

    def positions(self, mask: Decoded) -> NDArray[np.uint8]:
        """(H, W) class positions, with 255 where ignored."""
        pixels = mask.pixels
        if mask.names is not None:
            # A frame with no shape at all has not been labelled yet.
            rest = self._named(_LABELME_BACKGROUND, mask.path) if mask.names else UNKNOWN
            return np.array([rest, *(self._named(n, mask.path) for n in mask.names)], np.uint8)[
                pixels[..., 0]
            ]
        if pixels.shape[2] == 1 and pixels.dtype == np.uint8:
            meanings = self._byte_meanings(mask)
            positions = cv2.LUT(pixels, self._find(meanings)).reshape(pixels.shape[:2])
        else:
            self._check_kind(mask)
            meanings = None
            pixels = (
                pixels.repeat(3, axis=2) if self._description.by_color and pixels.shape[2] == 1 else pixels
            )
            positions = self._find(pixels)
        if positions.min() == _UNLISTED:
            found = pixels[positions == _UNLISTED]
            found = np.unique(found if meanings is None else meanings[found[:, 0]], axis=0).tolist()
            values = (tuple(value) if len(value) == 3 else value[0] for value in found)
            raise UnlistedValues(mask.path, values, self._description)
        return positions.astype(np.uint8)

    def _named(self, label: str, path: Path) -> int:
        """The position of a label that a tool saved."""
        description, classes = self._description, list(self._description.classes)
        name = (
            description.unannotated if label == _LABELME_BACKGROUND else description.aliases.get(label, label)
        )
        if name in classes:
            return classes.index(name)
        if name in (None, _LABELME_IGNORE, *description.exclude):
            return UNKNOWN
        alike = [own for own in classes if own.casefold() == label.casefold()]
        raise InputError(
            f"{path} has the label {label}, which is no class. {suggestion(label, alike or classes)} "
            f"Correct it, or in {description.path} add it to `classes`, `aliases: {{{label}: CLASS}}` or "
            f"`exclude: [{label}]`."
        )

    def _find(self, values: NDArray[Any]) -> NDArray[np.int16]:
        codes = _code(values)
        index = np.searchsorted(self._codes[:-1], codes)
        return np.where(self._codes[index] == codes, self._positions[index], np.int16(_UNLISTED))

    def _byte_meanings(self, mask: Decoded) -> NDArray[np.uint8]:
        """What each of 256 stored values stands for: (256, 1) ids or (256, 3) colours."""
        ids = np.arange(256, dtype=np.uint8)[:, None]
        if not self._description.by_color:
            self._check_grey_palette(mask)
            return ids
        if mask.palette is None:
            return ids.repeat(3, axis=1)
        return np.pad(mask.palette, ((0, 256 - len(mask.palette)), (0, 0)))

    def _check_kind(self, mask: Decoded) -> None:
        pixels, yaml = mask.pixels, self._description.path
        if self._description.by_color and pixels.dtype != np.uint8:
            raise InputError(f"{mask.path} is not 8-bit, so it has no colours. Give ids in {yaml}.")
        if not self._description.by_color and pixels.shape[2] == 3:
            color = value_text(tuple(pixels[np.ptp(pixels, axis=2) > 0][0].astype(np.uint8).tolist()))
            raise InputError(
                f"{mask.path} is a mask in colour, but {yaml} gives its classes as ids. "
                f"Give each class its colour, as in classes: {{name: {color}, ...}}"
            )

    def _check_grey_palette(self, mask: Decoded) -> None:
        """PNG optimisers move grey ids into a palette, and number its entries anew."""
        if mask.palette is None or not mask.palette.any() or np.ptp(mask.palette, axis=1).any():
            return
        used = np.flatnonzero(np.bincount(mask.pixels.ravel())[: len(mask.palette)])
        greys = mask.palette[used, :1]
        black_and_white = self._codes[:2].tolist() == [0, 1] and len(self._description.classes) == 2
        if np.array_equal(greys[:, 0], used * 255 if black_and_white else used):
            return
        if (greys[:, 0] != used).any() and (self._find(greys) != _UNLISTED).all():
            raise InputError(
                f"{mask.path} has a grey palette, and either its indices {used.tolist()} or its greys "
                f"{greys[:, 0].tolist()} could be the ids. Save it as plain grey, with no palette."
            )


def _code(values: NDArray[Any]) -> NDArray[np.int32]:
    """One integer for each id or colour along the last axis."""
    values = values.astype(np.int32)
    if values.shape[-1] == 1:
        return values[..., 0]
    return values[..., 0] << 16 | values[..., 1] << 8 | values[..., 2]


def distinct_color(position: int) -> Color:
    chosen = _DISTINCT.split()
    if position < len(chosen):
        red, green, blue = bytes.fromhex(chosen[position])
    else:  # the golden angle keeps hues apart
        shade = colorsys.hsv_to_rgb(position * 0.618034 % 1, (0.9, 0.5)[position % 2], 1 - position % 3 / 4)
        red, green, blue = (round(255 * part) for part in shade)
    return red, green, blue


def positions_among(classes: Sequence[str], known: Sequence[str]) -> NDArray[np.uint8]:
    """A table from positions in a data set's classes to those in a model's."""
    if unknown := [name for name in classes if name not in known]:
        raise InputError(f"The model has no class {unknown[0]}. {suggestion(unknown[0], known)}")
    return np.array([*map(known.index, classes), *[UNKNOWN] * (256 - len(classes))], np.uint8)


def marking(classes: Sequence[str], chosen: Iterable[str]) -> NDArray[np.bool_]:
    """A table from labels to whether they are of the `chosen` classes."""
    return np.isin(np.arange(256), [classes.index(name) for name in chosen])
