"""Noise by category: from a folder, from DEMAND as it was unpacked, or generated."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fieldsense.datasets.probing import spread
from fieldsense.errors import InputError
from fieldsense.formats.audio import Sound, audio_info, read_part
from fieldsense.sensors.noise import generated
from fieldsense.sensors.sound import mono, resample
from fieldsense.streams.folders import audio_files

Noises = dict[str, list[Sound]]

_DEMAND = {"D": "domestic", "N": "nature", "O": "office", "P": "public", "S": "street", "T": "transportation"}
_DEMAND_PLACE = re.compile(r"([DNOPST])[A-Z]+(?:_(?:16|48)k)?")
_MOST_FILES, _MOST_S = 60, 600
"""Of a category."""


def noise_files(folder: Path) -> dict[str, list[Path]]:
    """A category is a folder within `folder`. Files that lie in no such folder take its own name."""
    categories: dict[str, list[Path]] = {}
    for path in audio_files(folder):
        parts = path.relative_to(folder).parts
        if (place := _DEMAND_PLACE.fullmatch(path.absolute().parent.name)) and re.fullmatch(
            r"ch\d\d", path.stem
        ):
            if path.stem == "ch01":  # the other fifteen microphones heard the same
                categories.setdefault(_DEMAND[place[1]], []).append(path)
        else:
            categories.setdefault(parts[0] if parts[1:] else folder.resolve().name, []).append(path)
    if not categories:
        raise InputError(
            f"{folder} is not a folder of noise. Put recordings in CATEGORY/ there, or give DEMAND's."
        )
    return categories


def recorded_noises(folder: Path, rate: int) -> Noises:
    chosen = {name: spread(paths, _MOST_FILES) for name, paths in noise_files(folder).items()}
    return {
        name: [_read(path, _MOST_S // len(paths), rate) for path in paths] for name, paths in chosen.items()
    }


def generated_noises(
    kinds: Iterable[str], seconds: float, count: int, rate: int, seed: Sequence[int]
) -> Noises:
    rng = np.random.default_rng(seed)
    return {kind: [generated(kind, round(seconds * rate), rate, rng) for _ in range(count)] for kind in kinds}


def piece(sounds: Sequence[Sound], length: int, rng: np.random.Generator) -> Sound:
    """From a random one of them, at a random place. One that is too short repeats."""
    sound = sounds[int(rng.integers(len(sounds)))]
    start = rng.integers(max(len(sound) - length, 0) + 1)
    return sound[start : start + length] if len(sound) >= length else np.resize(sound, length)


def _read(path: Path, most_s: int, rate: int) -> Sound:
    info = audio_info(path)
    seconds = min(int(info.seconds), most_s) or info.seconds  # whole seconds resample quickly
    sound = mono(read_part(path, 0, round(seconds * info.rate)))
    if seconds < 0.1 or not sound.std():
        raise InputError(f"{path} is silent or too short, and so is no noise. Remove it.")
    return resample(sound, round(seconds * rate))
