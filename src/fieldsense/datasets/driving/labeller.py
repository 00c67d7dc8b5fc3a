"""A data set whose labels are the ground that the robot went on to drive over."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat

from fieldsense.datasets.description import Color
from fieldsense.datasets.driving.drives import Drive, time_in_name
from fieldsense.datasets.driving.hearing import Span
from fieldsense.datasets.driving.painting import Painter, hidden
from fieldsense.datasets.driving.track import Track, tracks
from fieldsense.datasets.extracted import POSES
from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.rig import Rig, blaming
from fieldsense.errors import InputError
from fieldsense.formats.documents import write_yaml
from fieldsense.formats.masks import UNKNOWN, write_labels
from fieldsense.formats.trajectories import read_trajectory
from fieldsense.geometry.poses import Pose, inverse, is_rigid
from fieldsense.sensors.alignment import align, check_calibration, grid_size
from fieldsense.sensors.scale import default_size
from fieldsense.sensors.sizes import Size
from fieldsense.streams.sequences import Shot, interpolated

TRAINING = "training.yaml"
_LOWEST_CAMERA_M = 0.03


class Settings(BaseModel):
    """As `fieldsense.label` describes them."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    width: PositiveFloat
    reach: PositiveFloat
    wheel: tuple[float, float]
    base_height: NonNegativeFloat | None
    min_confidence: float = Field(ge=0, le=1)


class Sighting(NamedTuple):
    """A frame, and all that was driven on its drive."""

    split: str
    shot: Shot
    tracks: Sequence[Track]


class Labeller:
    def __init__(self, rig: Rig, settings: Settings, classes: Sequence[str], colors: Sequence[Color]) -> None:
        self._rig, self._settings, self._classes, self._colors = rig, settings, classes, colors
        path = rig.description.path
        if not (rig.camera and rig.camera.base_from_camera):
            raise InputError(
                f"{path} does not say how the camera is mounted. Add `camera`, with its intrinsics and the "
                "4x4 `base_from_camera`: the pose of its optical frame on the robot."
            )
        self._camera, mount = rig.camera, np.array(rig.camera.base_from_camera)
        if not is_rigid(mount):
            raise InputError(f"{path}: camera.base_from_camera is no rigid pose. Give it row by row.")
        base, base_height = rig.description.base_frame or "", settings.base_height or 0
        if settings.base_height is None and not base.endswith("footprint"):
            raise InputError(
                f"{path}: {base or 'the base frame'} is not known to be on the ground. Give its height in "
                "metres with --base-height: often the axle's, or 0 if it is on the ground."
            )
        self._height_m = mount[2, 3] + base_height
        if self._height_m < _LOWEST_CAMERA_M:
            raise InputError(
                f"{path}: camera.base_from_camera puts the camera {self._height_m:.2f} m above the ground. "
                "Correct it, or give the height of the base frame with --base-height."
            )
        x, y = settings.wheel
        rung = [[x, y + side * settings.width / 2, -base_height, 1] for side in (1, -1)]
        self._rung = np.array(rung) @ inverse(mount).T
        self._depth = next((sensor.name for sensor in rig.sensors if sensor.kind == "depth"), None)
        self._painters: dict[Size, Painter] = {}

    def sightings(self, drive: Drive, spans: Sequence[Span]) -> list[Sighting]:
        """One for each frame that has every sensor."""
        sensors, path = [sensor.name for sensor in self._rig.sensors], drive.folder / POSES
        poses, stamped = read_trajectory(path, self._rig.description.poses)
        if not stamped:
            raise InputError(f"{path} has no stamps. Begin each row with its time in seconds.")
        shots = [
            Shot(drive.prefix, name, paths, False, stamp=time_in_name(paths[sensors[0]]))
            for name, paths in drive.files(sensors).items()
            if len(paths) == len(sensors)
        ]
        others: dict[str, list[tuple[Any, Any]]] = {
            "frames": [(shot.stamp, shot.stamp) for shot in shots],
            "sound": [span[:2] for span in spans],
        }
        first, last = min(poses), max(poses)
        for what, times in others.items():
            if times and not any(start <= last and first <= end for start, end in times):
                raise InputError(
                    f"{path} runs from {first} to {last}, but the {what} from {times[0][0]:.1f} to "
                    f"{times[-1][1]:.1f}. Name frames and sound files by their seconds on the same clock."
                )
        driven = list(tracks(poses, self._rung, spans))
        return [Sighting(drive.split, shot, driven) for shot in interpolated(shots, poses)]

    def write_frame(self, root: Path, sighting: Sighting) -> tuple[NDArray[np.int64], int]:
        """Its pixels of each class, and those that depth ruled out. One with no label is not written."""
        split, shot, driven = sighting
        ahead = [track.ahead(float(shot.stamp), self._settings.reach) for track in driven]
        rungs, heard = max(ahead, key=lambda piece: len(piece[1]))
        if shot.world_from_camera is None or (heard == UNKNOWN).all():
            return np.zeros(len(self._classes), np.int64), 0
        labels, ruled_out = self._labels(shot.paths, shot.world_from_camera, rungs, heard)
        if (labels != UNKNOWN).any():
            folder = root / (split or "train")
            write_labels(folder / LABELS / f"{shot.name}.png", labels, self._colors)
            for sensor, path in shot.paths.items():
                (folder / sensor).mkdir(exist_ok=True)
                shutil.copyfile(path, folder / sensor / f"{shot.name}{path.suffix}")
        return np.bincount(labels.ravel(), minlength=256)[: len(self._classes)], ruled_out

    def describe(self, root: Path, terrain: Path) -> None:
        source = self._rig.description
        document: dict[str, Any] = {
            "task": "segmentation",
            "model_labelled": f"from driving, by the terrain model {terrain.resolve().name}",
            "synthetic": source.synthetic,
            "classes": list(self._classes),
            "colors": {n: f"#{bytes(c).hex()}" for n, c in zip(self._classes, self._colors, strict=True)},
            "sensors": {
                n: entry for n, entry in source.portable_sensors().items() if n not in source.exclude
            },
            "camera": self._camera.model_dump(mode="json", exclude_defaults=True),
            "base_frame": source.base_frame,
        }
        kept = {key: value for key, value in document.items() if value}
        write_yaml(root / "dataset.yaml", kept, "Sparse labels from driving, model-labelled")
        # From whole frames, a network learns the scene around the path rather than the look of the ground.
        crop = [max(side // 64, 2) * 32 for side in default_size(max(self._painters))]
        write_yaml(root / TRAINING, {"crop": crop, "augmentation": {"mix": 1}}, "Settings for sparse labels")

    def _labels(
        self,
        paths: Mapping[str, Path],
        world_from_camera: Pose,
        rungs: NDArray[Any],
        heard: NDArray[np.uint8],
    ) -> tuple[NDArray[np.uint8], int]:
        rig, first = self._rig, next(iter(paths.values()))
        files = rig.decode(paths)
        if turned := [file.path for file in files.values() if file.orientation != 1]:
            raise InputError(
                f"{turned[0]} has an EXIF rotation, which `camera` may not. Save it with no tag."
            )
        readings = rig.readings(rig.upright(files), paths, rig.sensors)
        with blaming(first):
            size = grid_size(readings, rig.sensors, self._camera)
            check_calibration(rig.sensors[0].name, size, self._camera)
        if size not in self._painters:
            self._painters[size] = Painter(self._camera.resized(size))
        seen = (rungs - world_from_camera[:3, 3]) @ world_from_camera[:3, :3]
        labels, strip_m = self._painters[size].paint(seen, heard)
        if not self._depth:
            return labels, 0
        measured_m = align(readings, rig.sensors, self._camera)[self._depth][..., 0]
        ruled_out = hidden(strip_m, measured_m, self._height_m) & (labels != UNKNOWN)
        labels[ruled_out] = UNKNOWN
        return labels, int(ruled_out.sum())
