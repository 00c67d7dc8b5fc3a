"""Public data sets, opened as they were unpacked. Each is one file, and one entry in PUBLIC."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.localization.cambridge import Cambridge
from fieldsense.datasets.localization.colmap import Colmap
from fieldsense.datasets.localization.deeploc import DeepLoc
from fieldsense.datasets.localization.seven_scenes import SevenScenes
from fieldsense.datasets.localization.tum_rgbd import TumRgbd
from fieldsense.datasets.motion.public import Davis, Triples
from fieldsense.datasets.public.base import Public
from fieldsense.datasets.public.cityscapes import Cityscapes
from fieldsense.datasets.public.freiburg_forest import FreiburgForest
from fieldsense.datasets.public.mfnet import MFNet
from fieldsense.datasets.public.scannet import ScanNet
from fieldsense.datasets.public.sun_rgbd import SunRgbd
from fieldsense.datasets.public.synthia import Synthia
from fieldsense.datasets.unpacked import Unpacked

__all__ = ["PUBLIC", "Public", "among_public_files", "public_root", "recognise"]

PUBLIC: tuple[type[Unpacked], ...] = (
    *(Davis, Triples),
    *(Cityscapes, FreiburgForest, MFNet, ScanNet, SunRgbd, Synthia),
    *(Cambridge, Colmap, DeepLoc, SevenScenes, TumRgbd),
)


def recognise(root: Path, task: str | None = None) -> type[Unpacked] | None:
    """Which data set a folder holds, among those for `task` if that is given."""
    return next((kind for kind in PUBLIC if task in (None, kind.task) and kind.recognises(root)), None)


def public_root(path: Path) -> Path | None:
    """The public data set that a path is, lies in, or names a split of."""
    if path.is_dir() and recognise(path):
        return path
    return path.parent if _names_a_split(path) else next(_holders(path), None)


def among_public_files(path: Path) -> bool:
    """Whether writing here would add to a public data set's frames or labels."""
    return any(any(_holders(p)) or _names_a_split(p.parent) for p in (path.absolute(), path.resolve()))


def _names_a_split(path: Path) -> bool:
    return path.name in SPLITS and bool(recognise(path.parent))


def _holders(path: Path) -> Iterator[Path]:
    """Nearest first. A folder that merely lies beside a data set's own is no part of it."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link still belongs where it lies)
    for part in [path, *path.parents]:
        owners = [kind for kind in PUBLIC if any(fnmatchcase(part.name, own) for own in kind.contents)]
        if owners and recognise(part.parent) in owners:
            yield part.parent
