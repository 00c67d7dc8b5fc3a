"""What the public data sets share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.layout import LABELS, Files, Layout
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.formats.orientation import Decoded
from fieldsense.streams.stamps import order


class Public(Layout, ABC):
    """A data set as it was unpacked. Labels may be absent until `splits` is called: `predict` needs none."""

    title: ClassVar[str]
    signs: ClassVar[tuple[str, ...]]
    """Glob patterns, any of which marks a folder as this data set, complete or not."""
    contents: ClassVar[tuple[str, ...]]
    """Patterns for the names of its own folders, directly under the root."""
    variants: ClassVar[tuple[str, ...]] = ("all",)
    """The first is the default."""
    label_values: ClassVar[Sequence[int | tuple[int, int, int]]] = ()
    """What its masks may hold. Those that are in no class are ignored."""
    remedies: ClassVar[Mapping[str, str]] = {}
    usual: tuple[str, ...] = ("rgb", "depth")

    def __init__(self, root: Path, variant: str | None = None) -> None:
        super().__init__(root)
        self.variant = variant or self.variants[0]
        if self.variant not in self.variants:
            raise InputError(
                f"{root} is {self.title}, which has no variant {variant}. "
                + suggestion(self.variant, self.variants)
            )

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return any(any(root.glob(sign)) for sign in cls.signs)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What its dataset.yaml would say."""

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

    def lacks(self, what: object, remedy: str = "Unpack the whole of it there.") -> InputError:
        return InputError(f"{self.root} looks like {self.title}, but has no {what}. {remedy}")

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
