"""What the public data sets for segmentation share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.layout import LABELS, SPLITS, Files, Layout
from fieldsense.datasets.unpacked import Unpacked
from fieldsense.errors import InputError
from fieldsense.formats.orientation import Decoded
from fieldsense.streams.stamps import order


class Public(Unpacked, Layout):
    """Labels may be absent until `splits` is called: `predict` needs none."""

    task = "segmentation"
    label_values: ClassVar[Sequence[int | tuple[int, int, int]]] = ()
    """What its masks may hold. Those that are in no class are ignored."""
    remedies: ClassVar[Mapping[str, str]] = {}
    usual: tuple[str, ...] = ("rgb", "depth")

    @classmethod
    def recognises(cls, root: Path) -> bool:
        """One that has been put in our own layout is ours."""
        return not any((root / split / LABELS).is_dir() for split in SPLITS) and super().recognises(root)

    @abstractmethod
    def splits(self) -> tuple[str, ...]: ...

    @abstractmethod
    def sensors(self) -> list[str]: ...

    @abstractmethod
    def find(self, split: str, key: str) -> Iterable[tuple[str, Path]]:
        """The frame name and the file, for each that one sensor or LABELS has in any of SPLITS."""

    def files(self, split: str, keys: Sequence[str]) -> Files:
        frames: Files = {}
        for key in keys:
            for name, path in self.find(split, key):
                if (other := frames.setdefault(name, {}).setdefault(key, path)) != path:
                    raise InputError(f"{other} and {path.name} are both frame {name}. Remove one.")
        return {name: frames[name] for name in sorted(frames, key=order)}

    def remedy(self, name: str) -> str | None:
        return self.remedies.get(name)

    def with_frames(self, splits: Iterable[str], places: Mapping[str, str]) -> tuple[str, ...]:
        """Those of `splits` that have photographs. `places` says where "rgb" and LABELS belong."""
        found = tuple(split for split in splits if any(self.find(split, "rgb")))
        for key, present in ("rgb", found), (LABELS, found and any(self.find(found[0], LABELS))):
            if not present:
                what = f"{'photographs' if key == 'rgb' else LABELS} in {places[key]}"
                raise self.lacks(what, *filter(None, [self.remedy(key)]))
        return found


def by_stem(paths: Iterable[Path], prefix: str = "") -> Iterator[tuple[str, Path]]:
    return ((prefix + path.stem, path) for path in paths)


def class_table(rows: Mapping[str, tuple[Any, str]]) -> dict[str, Any]:
    """`classes` and `colors`, from name -> (mask values, colour)."""
    return {
        "classes": {name: values for name, (values, _) in rows.items()},
        "colors": {name: color for name, (_, color) in rows.items()},
    }


def sixteen_bit(file: Decoded) -> NDArray[np.uint16]:
    """The first channel of a file that is published with 16 bits."""
    if file.pixels.dtype != np.uint16:
        raise InputError(f"{file.path} is {file.pixels.dtype}, but was published as 16-bit. Unpack it again.")
    return np.ascontiguousarray(file.pixels[..., :1])
