"""A public data set's frames, for `predict`."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fieldsense.datasets.layout import SPLITS, Files
from fieldsense.datasets.public.base import Public
from fieldsense.errors import InputError
from fieldsense.formats.orientation import turn_together
from fieldsense.streams import RawFrame


def public_frames(layout: Public, source: Path, sensors: Sequence[str]) -> list[RawFrame]:
    """All of them for the data set, a split's for DATASET/SPLIT, or else those with a file in `source`."""
    available = layout.sensors()
    keys = [name for name in sensors if name in available]
    if not keys:
        raise InputError(f"{layout.root} has no {' or '.join(sensors)}. It has {', '.join(available)}.")
    source, root = (Path(os.path.abspath(path)) for path in (source, layout.root))  # noqa: PTH100
    named = source.name in SPLITS and (source.parent == root or source.parent.is_file())
    whole = named or not source.is_relative_to(root) or source.suffix.lower() in (".yaml", ".yml")
    found: Files = {}
    for split in [source.name] if named else SPLITS:
        for name, paths in layout.files(split, keys).items():
            if whole or any(
                (root / p.relative_to(layout.root)).is_relative_to(source) for p in paths.values()
            ):
                found[name] = paths
    if not found and (whole or source == root):
        raise layout.lacks(f"frames in {source.name}" if named else "frames")
    return [RawFrame(name, partial(_load, layout, paths), paths) for name, paths in found.items()]


def _load(layout: Public, paths: Mapping[str, Path]) -> dict[str, NDArray[Any]]:
    return turn_together({key: layout.decode(key, path) for key, path in paths.items()})
