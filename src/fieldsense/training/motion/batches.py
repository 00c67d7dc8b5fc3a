"""Training batches: crops whose flow turns and scales with them, still scenes, and pasted objects."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from torch import Tensor

from fieldsense.datasets.motion.layout import Mask
from fieldsense.formats.masks import UNKNOWN
from fieldsense.sensors.motion.cues import (
    CHANNELS,
    DRIFT,
    EPIPOLAR,
    EXACT,
    FLOW,
    MISMATCH,
    RESIDUAL,
    UNEXPLAINED,
    Cues,
    fetched,
    half,
)
from fieldsense.sensors.motion.flow import Rgb
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.training.augment import random_view, relight, warp_labels, warp_picture
from fieldsense.training.motion.config import MotionAugmentation
from fieldsense.training.motion.examples import Examples

_AIMED = 0.6
"""The share of crops that are aimed at something that moves."""


class Crop(NamedTuple):
    """`frames` has the current one, and below it the previous one if the network reads that."""

    frames: Rgb
    cues: Cues
    motion: Mask
    labels: Mask


def warp_cues(cues: Cues, view: NDArray[np.float64], crop: Size, change: NDArray[np.float64]) -> Cues:
    """Cues as the crop shows them. `change` is a 2x2 map of what moves, beside that of the view."""
    cells = np.column_stack([view[:, :2], (view @ [0.5, 0.5, 1] - 0.5) / 2])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    # Two halves move as one 32-bit value, which OpenCV can warp.
    packed = cv2.warpAffine(
        cues.view(np.float32), cells, half(crop), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    into_crop, mapping = np.linalg.inv(view[:, :2]), np.eye(CHANNELS, dtype=np.float32)
    mapping[FLOW, FLOW] = into_crop
    mapping[RESIDUAL, RESIDUAL] = mapping[DRIFT, DRIFT] = change @ into_crop
    mapping[EPIPOLAR, EPIPOLAR] = abs(np.linalg.det(change @ into_crop)) ** 0.5
    for channel in UNEXPLAINED, MISMATCH:  # a slower thing changes the picture less
        mapping[channel, channel] = min(np.linalg.det(change), 1) ** 0.25
    return np.asarray(packed).view(cues.dtype).astype(np.float32) @ mapping.T


@dataclass(frozen=True)
class Batches:
    """Maps a step to the tensors of a `Crop`, repeatably. Motion counts only on the `movable` labels."""

    examples: Examples
    size: int
    crop: Size
    settings: MotionAugmentation
    paired: bool
    movable: NDArray[np.bool_] | None
    seed: tuple[int, ...]

    def __call__(self, step: int) -> list[Tensor]:
        rng = default_rng([*self.seed, step])
        crops = [self._composed(rng) for _ in range(self.size)]
        frames, cues, motion, labels = map(np.stack, zip(*crops, strict=True))
        if self.movable is not None:
            motion[~self.movable[labels]] = UNKNOWN
        return [torch.from_numpy(array) for array in (frames, cues, motion, labels)]

    def _composed(self, rng: Generator) -> Crop:
        crop = self._scene(rng)
        return _with_parallax(crop, rng) if rng.random() < self.settings.parallax else crop

    def _scene(self, rng: Generator) -> Crop:
        crop = self._crop(rng, still=rng.random() < self.settings.still)
        # A pasted object has no true place in the previous frame.
        if self.paired or rng.random() >= self.settings.paste:
            return crop
        return _pasted(crop, self._crop(rng, still=False), moves=rng.random() < 0.5)

    def _crop(self, rng: Generator, still: bool) -> Crop:
        settings, choices = self.settings, self.examples.stills if still else range(len(self.examples))
        example, focus = self.examples[choices[int(rng.integers(len(choices)))]], None
        pair = (still and example.still) or (
            example.blind if rng.random() < settings.blind else example.known
        )
        if rng.random() < _AIMED and (places := np.flatnonzero(example.motion == 1)).size:
            row, column = divmod(int(rng.choice(places)), example.motion.shape[1])
            focus = column, row
        view = random_view(size_of(example.rgb), self.crop, focus, settings, rng)
        angle = rng.uniform(0, 2 * np.pi) * (rng.random() < settings.turn)
        change = np.exp(rng.uniform(*np.log(sorted(settings.speed)))) * np.array(
            [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        )
        frames, light = (example.rgb, pair.previous)[: 1 + self.paired], rng.integers(2**32)
        return Crop(
            np.vstack(
                [relight(warp_picture(rgb, view, self.crop), settings, default_rng(light)) for rgb in frames]
            ),
            warp_cues(pair.cues, view, self.crop, change),
            warp_labels(example.motion * (not still), view, self.crop),
            warp_labels(example.labels, view, self.crop),
        )


def _with_parallax(crop: Crop, rng: Generator) -> Crop:
    """As if parts of the still scene lay at other distances: they slide along their epipolar lines."""
    size = size_of(crop.cues)
    picture = cv2.resize(crop.frames[: 2 * size[1]], size, interpolation=cv2.INTER_AREA).astype(np.float32)

    def field(most: int) -> NDArray[Any]:
        return cv2.resize(
            rng.standard_normal(rng.integers(2, most + 1, 2), np.float32), size, interpolation=cv2.INTER_CUBIC
        )

    # Things at one distance are regions of the picture, so some edges follow its colours.
    colour = cv2.blur(picture @ rng.standard_normal(3, np.float32), (7, 7))
    layout = field(6) + rng.uniform(0, 2) * (colour - colour.mean()) / (colour.std() + 1)
    nearness = rng.random() * field(3) + (layout > rng.uniform(0, 1.5) * layout.std()) * (1 + 0.3 * field(4))
    moves = crop.motion[::2, ::2] == 1
    nearness = cv2.blur((nearness - np.median(nearness)) * ~moves, (5, 5)) * (1 - crop.cues[..., EXACT])
    angle, reach = rng.uniform(0, 2 * np.pi), 10 ** rng.uniform(-0.5, 1)
    slide = (reach * nearness)[..., None] * np.array([np.cos(angle), np.sin(angle)], np.float32)

    cues, shade = crop.cues.copy(), picture.mean(axis=2)
    cues[..., RESIDUAL] += slide
    cues[..., DRIFT] += rng.uniform(0.6, 1) * slide
    cues[..., EPIPOLAR] += np.abs(rng.uniform(0, 0.15) * reach * nearness * field(12))
    cues[..., UNEXPLAINED] = np.hypot(cues[..., UNEXPLAINED], shade - fetched(shade, slide))
    return crop._replace(cues=cues)


def _pasted(under: Crop, over: Crop, moves: bool) -> Crop:
    """With what moves in `over` laid on top: moving, or parked. Looks alone then tell nothing."""
    shape = over.motion == 1
    cells = shape[::2, ::2].astype(np.float32)
    if moves:  # estimated flow spills past an object's edge
        share = cv2.blur(cv2.dilate(cells, np.ones((5, 5))), (5, 5))[..., None]
        cues = under.cues + share * (over.cues - under.cues)
    else:
        cues = under.cues * (1 - cv2.blur(cells, (3, 3)) * (under.motion[::2, ::2] == 1))[..., None]
    cues[..., EXACT] = under.cues[..., EXACT]
    frames, motion = (
        np.where(shape[..., None], over.frames, under.frames),
        np.where(shape, moves, under.motion),
    )
    return Crop(frames, cues, motion, np.where(shape, over.labels, under.labels))
