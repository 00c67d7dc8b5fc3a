"""Where a segmentation data set keeps its files, and how they decode. This one is ours."""

from collections.abc import Sequence
from pathlib import Path

from fieldsense.datasets.probing import named_like_labels
from fieldsense.errors import InputError
from fieldsense.formats.images import decode
from fieldsense.formats.masks import read_mask
from fieldsense.formats.orientation import Decoded
from fieldsense.streams.folders import image_files, pair, subfolders

SPLITS = ("train", "val", "test")
LABELS = "labels"

Files = dict[str, dict[str, Path]]
"""Frame name -> sensor or LABELS -> file. A frame may lack some."""


class Layout:
    """SPLIT/SENSOR/NAME.ext and SPLIT/labels/NAME.png. Each public data set is a subclass."""

    usual: tuple[str, ...] | None = None
    """The sensors to use when none are asked for, if not all."""
    labelled = True

    def __init__(self, root: Path) -> None:
        self.root = root

    def splits(self) -> tuple[str, ...]:
        """Those with labels. Refuses a folder that has none."""
        if splits := tuple(split for split in SPLITS if (self.root / split).is_dir()):
            return splits
        raise InputError(
            f"{self.root} has no {', '.join(SPLITS)} folder. "
            "Put frames in train/rgb/ and their masks in train/labels/."
        )

    def sensors(self) -> list[str]:
        folder = self.root / self.splits()[0]
        names = [name for name in subfolders(folder) if any(image_files(folder / name))]
        if self.labelled and LABELS not in names:
            alike = [name for name in names if named_like_labels(name)]
            remedy = (
                f"Rename {alike[0]} to {LABELS}." if alike else "Put a PNG there for each labelled frame."
            )
            raise InputError(f"{folder / LABELS} has no masks. {remedy}")
        return sorted((name for name in names if name != LABELS), key=lambda name: name != "rgb")

    def files(self, split: str, keys: Sequence[str]) -> Files:
        """In order of time."""
        return pair({key: self.root / split / key for key in keys})

    def decode(self, key: str, path: Path) -> Decoded:
        return read_mask(path) if key == LABELS else decode(path)

    def remedy(self, name: str) -> str | None:
        """What to do about an absent sensor or split, where more is known than its name."""
        return None


class Unlabelled(Layout):
    """Ours before labelling. With no split, the sensors' folders lie at the root, as the split ""."""

    labelled = False

    def splits(self) -> tuple[str, ...]:
        return tuple(split for split in SPLITS if (self.root / split).is_dir()) or ("",)
