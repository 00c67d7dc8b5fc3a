"""A data set written again, with its sensors registered, cropped to what all of them see, and derived."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import ALIGNED
from fieldsense.datasets.labels import LabelTable, class_colors
from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.probing import depth_fault, median_depth
from fieldsense.datasets.rig import Rig, blaming
from fieldsense.datasets.segmentation import check_mask
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_mapping, write_json, write_yaml
from fieldsense.formats.images import write_exactly
from fieldsense.formats.masks import write_labels
from fieldsense.sensors.alignment import align, grid_size
from fieldsense.sensors.derived import Deriver
from fieldsense.sensors.register import register
from fieldsense.sensors.registration import Registration
from fieldsense.sensors.sizes import Size, resize_nearest
from fieldsense.sensors.spec import Reading, Sensor

UNREGISTERED = "unregistered.yaml"


class Preparer:
    """Writes `rig.inputs`. The sensors in `moving` are registered: once, or in each frame if `per_frame`."""

    def __init__(self, rig: Rig, moving: Sequence[str], per_frame: bool) -> None:
        self._rig, self._moving, self._per_frame = rig, moving, per_frame
        self._specs = {sensor.name: sensor for sensor in (*rig.sensors, *rig.derived)}
        self._derive = Deriver(list(self._specs.values()), rig.depth_models, threads=1)
        self._table = LabelTable(rig.description) if rig.description.classes else None
        self._colors = class_colors(rig.description) if self._table else ()
        stored = [sensor.name for sensor in rig.sensors]
        if odd := [name for name in moving if name not in stored]:
            raise InputError(f"--register names {odd[0]}, but the frames in use are {', '.join(stored)}.")
        self._reference = self._main_camera(stored) if moving else ""
        for sensor in (sensor for sensor in rig.sensors if sensor.kind == "depth"):
            medians = [m for one in rig.probes([sensor]) if (m := median_depth(one[sensor.name]))]
            if fault := depth_fault(sensor, medians, rig.description):
                raise InputError(fault)
        self.registrations = {} if per_frame else {name: self._estimate(name) for name in moving}
        self._sizes: set[tuple[Size, tuple[int, int], Size]] = set()

    def write_frame(self, folder: Path, name: str, paths: Mapping[str, Path]) -> None:
        """Whatever can be made of the files that the frame has. Any thread may call it."""
        rig = self._rig
        pixels = rig.upright(rig.decode(paths), self._table)
        present = [sensor for sensor in rig.sensors if sensor.name in paths]
        readings = rig.readings(pixels, paths, present)
        with blaming(next(iter(paths.values()))):
            found = self._registered(readings) if self._per_frame else self.registrations
            sensors = [
                s.model_copy(update={"registration": found[s.name], "camera": None}) if s.name in found else s
                for s in rig.sensors
            ]
            size = grid_size(readings, sensors, rig.camera)
            made = self._derive(align(readings, sensors, rig.camera), rig.camera)
            rows, columns = _common_view([s.registration for s in sensors if s.registration], size)
        labels = pixels.get(LABELS)
        if labels is not None:
            check_mask(paths[LABELS], labels, size)
        for sensor in (self._specs[key] for key in rig.inputs if key in made):
            write_exactly(folder / sensor.name, name, _stored(made[sensor.name][rows, columns], sensor))
        cropped = columns.stop - columns.start, rows.stop - rows.start
        if labels is not None:
            labels = labels if cropped == size else resize_nearest(labels, size)[rows, columns]
            write_labels(folder / LABELS / f"{name}.png", np.ascontiguousarray(labels), self._colors)
        self._sizes.add((size, (columns.start, rows.start), cropped))

    def describe(self, folder: Path) -> None:
        """Write the YAML files and the registrations, once the frames are done."""
        rig, source = self._rig, self._rig.description
        document: dict[str, Any] = {"task": source.task, "classes": list(source.classes)}
        document["colors"] = {
            name: f"#{bytes(color).hex()}" for name, color in zip(source.classes, self._colors, strict=True)
        }
        document["sensors"] = {name: self._entry(self._specs[name]) for name in rig.inputs}
        document |= {"camera": self._camera(), "synthetic": source.synthetic}
        kept = {key: value for key, value in document.items() if value}
        write_yaml(folder / "dataset.yaml", kept, "A prepared data set")
        if not self.registrations:
            return
        original = read_mapping(source.path) if source.path.exists() else {"task": source.task}
        entries = source.portable_sensors()
        for name, registration in self.registrations.items():
            write_json(folder / f"{name}.registration.json", registration.model_dump(mode="json"))
            entries.setdefault(name, {}).pop("camera", None)
            entries[name]["registration"] = f"{name}.registration.json"
        document = original | {"root": str(rig.root.resolve()), "sensors": entries}
        write_yaml(folder / UNREGISTERED, document, "The frames as they were taken, with their registration")

    def _estimate(self, name: str) -> Registration:
        """From the first split alone, so that test frames shape nothing."""
        readings = self._rig.probes([self._specs[self._reference], self._specs[name]])
        return register(((one[self._reference], one[name]) for one in readings), name)

    def _main_camera(self, stored: Sequence[str]) -> str:
        """Masks and `camera` belong to one view, which must stay. Without them any view will do."""
        rig = self._rig
        fixed = [name for name in rig.main_views if name not in self._moving]
        if rig.description.classes or rig.camera:
            if "rgb" in rig.main_views and "rgb" in self._moving:
                raise InputError("The masks and `camera` belong to rgb. Register the other cameras to it.")
            fixed = fixed[:1]
        if not (main := next((name for name in fixed if name in stored), None)):
            raise InputError(
                f"There is no camera to register {self._moving[0]} to. "
                f"Add {fixed[0] if fixed else 'the main one'} to --sensors."
            )
        return main

    def _registered(self, readings: Mapping[str, Reading]) -> dict[str, Registration]:
        present = [name for name in self._moving if name in readings]
        if present and self._reference not in readings:
            raise InputError(f"there is no {self._reference} file to register it to. Add one, or remove it.")
        return {name: register([(readings[self._reference], readings[name])], name) for name in present}

    def _entry(self, sensor: Sensor) -> dict[str, Any]:
        before = self._rig.description.entry(sensor.name)
        entry = {
            "kind": sensor.kind,
            "scale": sensor.scale if sensor.dtype != "float32" else None,
            "white": before.white,
            "registration": ALIGNED if sensor.name in self._moving or before.registration else None,
            "photo": sensor.photo if sensor.is_photo or sensor.kind == "depth" else False,
        }
        return {key: value for key, value in entry.items() if value is not None}

    def _camera(self) -> dict[str, Any] | None:
        """None if the frames were cropped differently, since no one camera then fits them."""
        camera = self._rig.camera
        if camera and any(cropped != size for size, _, cropped in self._sizes):
            if len(self._sizes) > 1:
                return None
            ((size, (left, top), cropped),) = self._sizes
            whole = camera.resized(size)
            camera = whole.model_copy(update={"cx": whole.cx - left, "cy": whole.cy - top, "size": cropped})
        return camera.model_dump(mode="json", exclude_defaults=True) if camera else None


def _common_view(registrations: Sequence[Registration], size: Size) -> tuple[slice, slice]:
    """The rows and columns that every camera sees."""
    boxes = np.array([(0, 0, *size), *(registration.box(size) for registration in registrations)])
    (left, top), (right, bottom) = boxes[:, :2].max(axis=0).tolist(), boxes[:, 2:].min(axis=0).tolist()
    if left >= right or top >= bottom:
        raise InputError("the cameras have no view in common. Register fewer of them.")
    return slice(top, bottom), slice(left, right)


def _stored(reading: Reading, sensor: Sensor) -> NDArray[Any]:
    """Back in the sensor's own type and unit."""
    if reading.dtype == sensor.dtype:
        return reading
    return np.rint(reading / (sensor.scale or 1)).astype(sensor.dtype)
