"""A localisation data set on disk: SPLIT/SEQUENCE/rgb and poses.txt, or a public layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.localization.base import Place
from fieldsense.datasets.localization.blocks import inner_blocks
from fieldsense.datasets.localization.queries import query_sequences, sized_camera
from fieldsense.datasets.rig import blaming
from fieldsense.datasets.segmentation import check_mask
from fieldsense.datasets.sequences import SequenceData
from fieldsense.errors import InputError
from fieldsense.formats.images import decode
from fieldsense.formats.masks import read_mask
from fieldsense.formats.orientation import turn_together
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.alignment import align, check_calibration
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import Size, resize_nearest, size_of
from fieldsense.sensors.spec import RGB, Sensor
from fieldsense.streams.sequences import Shot, find_sequences, stored, with_poses

__all__ = ["Frame", "LocalizationData", "query_sequences", "set_aside"]

_VAL_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Frame:
    """All on one grid. The pixels keep the lens's distortion, which `camera` describes."""

    rgb: NDArray[np.uint8]  # (H, W, 3)
    camera: Camera | None
    depth_m: NDArray[np.float32] | None = None  # (H, W); 0 for no reading
    labels: NDArray[np.uint8] | None = None  # (H, W) class positions; 255 for unknown


class LocalizationData(SequenceData):
    def __init__(self, path: Path | str) -> None:
        super().__init__(path, Place.task)
        self._place = public if isinstance(public := self.description.public, Place) else None
        ours = tuple(split for split in SPLITS if (self.root / split).is_dir())
        self.splits = self._place.splits() if self._place else ours
        if not self.splits:
            raise InputError(
                f"{self.root} has no train folder. Put frames in train/SEQUENCE/rgb/, beside a poses.txt."
            )
        self._listings: dict[str, list[list[Shot]]] = {}
        self._depth: Sensor | None = None

    def runs(self, split: str) -> list[list[Shot]]:
        """Every frame in order, cut at gaps. At least one has a pose. Each call gives the same shots."""
        self._check_split(split)
        if split not in self._listings:
            runs = self._runs(self._public(self._place, split) if self._place else self._ours(split))
            if not any(shot.world_from_camera is not None for run in runs for shot in run):
                raise self._unposed(split, runs)
            self._listings[split] = runs
        return [list(run) for run in self._listings[split]]

    def camera(self, shot: Shot) -> Camera | None:
        return shot.camera or self._camera

    @cached_property
    def _camera(self) -> Camera | None:
        return sized_camera(self.description)

    def read(self, shot: Shot, working: Size | None = None, only_rgb: bool = False) -> Frame:
        """At the stored size, or in the frame's shape at the scale of `working`. Any thread may call it."""
        kinds = ("rgb",) if only_rgb else ("rgb", "depth")
        files = {kind: decode(shot.paths[kind]) for kind in kinds if kind in shot.paths}
        if "labels" in shot.paths and not only_rgb:
            mask = read_mask(shot.paths["labels"])
            files["labels"] = mask._replace(pixels=self._table.positions(mask))
        pixels, camera = turn_together(files, self.description.exif), self.camera(shot)
        full = size_of(pixels["rgb"])
        size = working_size(full, working) if working else full
        with blaming(shot.paths["rgb"]):
            if pixels["rgb"].dtype != np.uint8:
                raise InputError(f"it has {pixels['rgb'].dtype} pixels. Save the frames in 8 bits.")
            readings, sensors = {"rgb": RGB.reading(pixels["rgb"])}, [RGB]
            if camera:
                check_calibration("the frame", full, camera)
        if "depth" in files:
            self._depth = depth = self._depth or self.depth_sensor([[shot]])
            assert depth
            sensors.append(depth)
            with blaming(shot.paths["depth"]):
                readings["depth"] = depth.reading(pixels["depth"], depth.scale)
        with blaming(shot.paths["depth" if "depth" in files else "rgb"]):
            readings = align(readings, sensors, camera, size)
        if "labels" in files:
            check_mask(shot.paths["labels"], pixels["labels"], full)
        return Frame(
            readings["rgb"],
            camera and camera.resized(full).resized(size),
            readings["depth"][..., 0] if "depth" in files else None,
            resize_nearest(pixels["labels"], size) if "labels" in files else None,
        )

    def _ours(self, split: str) -> list[list[Shot]]:
        return [
            with_poses(stored(name, at, ["rgb", "depth", "labels"]), at / "poses.txt", self.description.poses)
            for name, at in find_sequences(self.root / split).items()
            if at.is_dir() and name not in self.description.exclude
        ]

    def _public(self, place: Place, split: str) -> list[list[Shot]]:
        sequences = place.sequences(split, posed=True)
        kept = (shots for name, shots in sequences.items() if name not in self.description.exclude)
        return [list(map(self._as_described, shots)) for shots in kept]

    def _as_described(self, shot: Shot) -> Shot:
        """A user's dataset.yaml has the last word on a public data set."""
        pose = shot.world_from_camera
        return replace(
            shot,
            paths={kind: path for kind, path in shot.paths.items() if kind != "labels" or self.classes},
            world_from_camera=None if pose is None else self.description.poses.read(pose),
            camera=None if self.description.camera else shot.camera,
        )

    def _unposed(self, split: str, runs: list[list[Shot]]) -> InputError:
        if self._place:
            return self._place.lacks(f"frame with a pose in its {split} split")
        if not runs:
            return InputError(
                f"{self.root / split} has no frames. Put them in SEQUENCE/rgb/, beside a poses.txt."
            )
        return InputError(
            f"{self.root / split} has no frame with a pose. Give each sequence a poses.txt beside its rgb/, "
            "with lines of: stamp tx ty tz qx qy qz qw"
        )


def set_aside(runs: Sequence[Sequence[Shot]]) -> set[Shot]:
    """The shots that validate: blocks from the inside of runs, so that training has seen their places."""
    posed = [[shot for shot in run if shot.world_from_camera is not None] for run in runs]
    if sum(map(len, posed)) < 2:
        raise InputError("Fewer than two frames in train have a pose. Give more of them one.")
    return inner_blocks(posed, _VAL_SHARE)
