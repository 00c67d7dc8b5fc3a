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
from fieldsense.training.motion.examples import Example, Examples, Pair

_AIMED = 0.6
"""The share of crops that are aimed at something that moves."""
_PARKED, _TUMBLED = 0.35, 0.6
"""The shares of pasted objects that stand still, and that come at any angle and in any hue."""
_UPRIGHT = 0.3
"""The share of parallax that is of posts and trunks."""
_DRAWS = 8


class Crop(NamedTuple):
    """`frames` has the current one, and below it the previous one if the network reads that."""

    frames: Rgb
    cues: Cues
    motion: Mask
    labels: Mask


def warp_cues(
    cues: Cues, view: NDArray[np.float64], crop: Size, change: NDArray[np.float64], paired: bool = False
) -> Cues:
    """Cues as the crop shows them. `change` is a 2x2 map of what moves, beside that of the view.

    The whole flow changes with it, unless it is `paired` with a previous frame that it must still lead to.
    """
    cells = np.column_stack([view[:, :2], (view @ [0.5, 0.5, 1] - 0.5) / 2])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    # Two halves move as one 32-bit value, which OpenCV can warp.
    packed = cv2.warpAffine(
        cues.view(np.float32), cells, half(crop), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    into_crop, mapping = np.linalg.inv(view[:, :2]), np.eye(CHANNELS, dtype=np.float32)
    mapping[FLOW, FLOW] = into_crop
    mapping[RESIDUAL, RESIDUAL] = mapping[DRIFT, DRIFT] = change @ into_crop
    if not paired:
        mapping[FLOW, RESIDUAL] = change @ into_crop - into_crop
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
        settings, still = self.settings, rng.random() < self.settings.still
        speed = np.exp(rng.uniform(*np.log(sorted(settings.speed))))
        crop = self._crop(rng, settings, speed, still)
        # Parallax spares stills and pasted objects: sliding those would teach that a rigid mover is parallax.
        if not still and rng.random() < settings.parallax:
            crop = _with_parallax(crop, rng, self.paired)
        # A pasted object has no true place in the previous frame.
        if self.paired or rng.random() >= settings.paste:
            return crop
        if rng.random() < _TUMBLED:
            settings = settings.model_copy(update={"rotation_deg": 180, "hue": 0.5})
        return _pasted(crop, self._crop(rng, settings, speed, still=False), moves=rng.random() >= _PARKED)

    def _drawn(self, rng: Generator, still: bool) -> tuple[Example, Pair]:
        """Seldom one whose mover is so large that the fit may have taken it for the scene."""
        choices = self.examples.stills if still else range(len(self.examples))
        for _ in range(_DRAWS):
            example = self.examples[choices[int(rng.integers(len(choices)))]]
            if still and example.still:
                return example, example.still
            pair = example.blind if rng.random() < self.settings.blind else example.known
            if np.mean(example.motion == 1) <= self.settings.largest or pair.cues[..., EXACT].any():
                break
        return example, pair

    def _crop(self, rng: Generator, settings: MotionAugmentation, speed: float, still: bool) -> Crop:
        (example, pair), focus = self._drawn(rng, still), None
        if rng.random() < _AIMED and (places := np.flatnonzero(example.motion == 1)).size:
            row, column = divmod(int(rng.choice(places)), example.motion.shape[1])
            focus = column, row
        view = random_view(size_of(example.rgb), self.crop, focus, settings, rng)
        view = _stretched(view, self.crop, settings.stretch ** rng.uniform(-1, 1))
        angle = rng.uniform(0, 2 * np.pi) * (rng.random() < settings.turn)
        change = speed * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        frames, light = (example.rgb, pair.previous)[: 1 + self.paired], rng.integers(2**32)
        return Crop(
            np.vstack(
                [relight(warp_picture(rgb, view, self.crop), settings, default_rng(light)) for rgb in frames]
            ),
            warp_cues(pair.cues, view, self.crop, change, self.paired),
            warp_labels(example.motion * (not still), view, self.crop),
            warp_labels(example.labels, view, self.crop),
        )


def _stretched(view: NDArray[np.float64], crop: Size, aspect: float) -> NDArray[np.float64]:
    """Things come out wider by `aspect`, about the crop's middle."""
    middle, linear = (np.array(crop) - 1) / 2, view[:, :2] * np.minimum([1 / aspect, aspect], 1)
    return np.column_stack([linear, view @ [*middle, 1] - linear @ middle])


def _with_parallax(crop: Crop, rng: Generator, paired: bool) -> Crop:
    """As if parts of the still scene lay at other distances: they slide along their epipolar lines."""
    size = size_of(crop.cues)
    picture = cv2.resize(crop.frames[: 2 * size[1]], size, interpolation=cv2.INTER_AREA).astype(np.float32)

    def noise(grid: Any) -> NDArray[Any]:
        return cv2.resize(rng.standard_normal(grid, np.float32), size, interpolation=cv2.INTER_CUBIC)

    def field(most: int) -> NDArray[Any]:
        return noise(rng.integers(2, most + 1, 2))

    # Things at one distance are regions of the picture, so some edges follow its colours.
    colour = cv2.blur(picture @ rng.standard_normal(3, np.float32), (7, 7))
    layout = noise((2, rng.integers(5, 20))) if rng.random() < _UPRIGHT else field(6)
    layout += rng.uniform(0, 2) * (colour - colour.mean()) / (colour.std() + 1)
    nearness = rng.random() * field(3) + (layout > rng.uniform(0, 1.5) * layout.std()) * (1 + 0.3 * field(4))
    moves = crop.motion[::2, ::2] == 1
    nearness = cv2.blur((nearness - np.median(nearness)) * ~moves, (5, 5)) * (1 - crop.cues[..., EXACT])
    angle, reach = rng.uniform(0, 2 * np.pi), 10 ** rng.uniform(-0.5, 1)
    if moves.any():  # near the mover's own speed, so that speed alone cannot tell the two apart
        reach = float(np.linalg.norm(crop.cues[moves][:, RESIDUAL], axis=1).mean()) * 10 ** rng.uniform(
            -1, 0.3
        )
    way = reach * np.array([np.cos(angle), np.sin(angle)], np.float32)
    slide = nearness[..., None] * way

    cues, shade = crop.cues.copy(), picture.mean(axis=2)
    cues[..., RESIDUAL] += slide
    if not paired:  # only a camera that travels sees parallax
        cues[..., FLOW] += slide + way * rng.choice([1, 1, 1, -1]) * 10 ** rng.uniform(0, 0.7)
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
    cues[..., FLOW] = under.cues[..., FLOW] + cues[..., RESIDUAL] - under.cues[..., RESIDUAL]
    cues[..., EXACT] = under.cues[..., EXACT]
    frames, motion = (
        np.where(shape[..., None], over.frames, under.frames),
        np.where(shape, moves, under.motion),
    )
    return Crop(frames, cues, motion, np.where(shape, over.labels, under.labels))
