"""A segmentation data set on disk, in our layout or a public one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import load_description
from fieldsense.datasets.labels import LabelTable, class_colors
from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.probing import probe_sensor
from fieldsense.datasets.samples import Frame, Sample, Skipped
from fieldsense.datasets.survey import Survey, survey
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.formats.orientation import Decoded, turn_together
from fieldsense.sensors.alignment import grid_size, same_shape, size_of, size_text
from fieldsense.sensors.spec import Reading, Sensor

__all__ = ["LABELS", "Frame", "Sample", "SegmentationData", "Skipped", "Survey"]


class SegmentationData:
    """Holds names only; pixels are read on request. A split is not listed until it is asked for."""

    def __init__(self, path: Path | str, sensors: Sequence[str] | None = None) -> None:
        self.description = description = load_description(path)
        if description.task != "segmentation":
            raise InputError(f"{description.path} is for {description.task}. Give a segmentation data set.")
        if not description.classes:
            raise InputError(f"{description.path} has no classes. Add a line: classes: [sky, trail, grass]")
        self.root, self.layout, self.synthetic = description.root, description.layout, description.synthetic
        self.splits = self.layout.splits()
        self.classes = tuple(description.classes)
        self.colors = class_colors(description)
        self._table = LabelTable(description)
        self._listings: dict[str, tuple[list[Frame], Skipped]] = {}

        available = [name for name in self.layout.sensors() if name not in description.exclude]
        self._names = self._chosen(available, sensors)
        frames = self._frames_to_probe()
        probed = {n: probe_sensor(n, [f.paths[n] for f in frames], description) for n in self._names}
        # The first sensor sets the frame's size and gets the largest encoder: colour, then grey, then depth.
        grey = {name for name, (sensor, _) in probed.items() if sensor.channels == 1}
        available.sort(key=lambda name: (name != "rgb", description.is_depth(name), name in grey))
        self._names = self._names if sensors else [name for name in available if name in self._names]
        self.sensors = tuple(probed[name][0] for name in self._names)

        # Intrinsics are for the first sensor's frames, even when that sensor is left out.
        self.camera = description.camera
        if self.camera and not self.camera.size:
            own = {name for name, entry in description.sensors.items() if entry.camera}
            main = next((name for name in available if name not in own), available[0])
            size = (
                probed[main][1]
                if main in probed
                else size_of(self.layout.decode(main, self._first(main)).pixels)
            )
            self.camera = self.camera.resized(size)

    def frames(self, split: str) -> list[Frame]:
        """The labelled frames that have every chosen sensor, in order of time."""
        return list(self._listing(split)[0])

    def skipped(self, split: str) -> Skipped:
        """What `frames` left out, and why."""
        return self._listing(split)[1]

    def read(self, frame: Frame, sensors: Sequence[Sensor] | None = None) -> Sample:
        """Decode a frame, for our sensors or a model's. Depth is converted by our own scale either way."""
        sensors = self.sensors if sensors is None else sensors
        if absent := [sensor.name for sensor in sensors if sensor.name not in frame.paths]:
            raise InputError(f"{self.root / frame.split} was opened without {absent[0]}, which is needed.")
        # All sensors are decoded, since any of them may carry the frame's rotation.
        files = {name: self.layout.decode(name, path) for name, path in frame.paths.items()}
        return self.sample(frame, files, self.layout.decode(LABELS, frame.label_path), sensors)

    def read_labels(self, frame: Frame) -> NDArray[np.uint8]:
        return self.read(frame, ()).labels

    def sample(
        self, frame: Frame, files: Mapping[str, Decoded], mask: Decoded, sensors: Sequence[Sensor]
    ) -> Sample:
        """Convert a frame's decoded files, and check that they fit together."""
        mask = mask._replace(pixels=self._table.positions(mask))
        pixels = turn_together({**files, LABELS: mask}, self.description.exif)
        readings = {}
        for sensor in sensors:
            with _blaming(frame.paths[sensor.name]):
                readings[sensor.name] = self._reading(pixels[sensor.name], sensor)
        with _blaming(frame.paths[self._names[0]]):
            size = grid_size(pixels, self.sensors, self.camera)
        if not same_shape(size_of(pixels[LABELS]), size):
            raise InputError(
                f"{mask.path} is {size_text(size_of(pixels[LABELS]))}, but its frame is {size_text(size)}. "
                "Export the mask again, of the whole frame and the same way up."
            )
        return Sample(frame.name, readings, pixels[LABELS], size)

    def survey(self, frames: Sequence[Frame]) -> Survey:
        """Decode every file once, and refuse whatever would spoil training or scores."""
        result = survey(self, frames)
        if result.faults:
            others = len(result.faults) - 1
            more = f" `fieldsense check` lists {others} more." if others else ""
            raise InputError(result.faults[0] + more)
        return result

    def _reading(self, pixels: NDArray[Any], sensor: Sensor) -> Reading:
        own = self.sensors[self._names.index(sensor.name)]
        if pixels.dtype != own.dtype:
            raise InputError(
                f"it is {pixels.dtype}, but other {own.name} files are {own.dtype}. Save all alike."
            )
        if sensor.kind != own.kind:
            raise InputError(
                f"the model takes {sensor.name} as {sensor.kind}, but this data set has it as {own.kind}. "
                f"Correct its `kind` and `scale` in {self.description.path}."
            )
        return sensor.reading(pixels, own.scale)

    def _chosen(self, available: list[str], asked: Sequence[str] | None) -> list[str]:
        folder = self.root if self.layout.usual else self.root / self.splits[0]
        if not available:
            raise InputError(f"{folder} has no images beside its labels. Put them in {folder / 'rgb'}.")
        declared = [name for name in self.description.sensors if name not in self.description.exclude]
        for name in asked or declared:
            if name not in available:
                source = "" if asked else f", which {self.description.path} names"
                remedy = self.layout.remedy(name) or suggestion(name, available)
                raise InputError(f"{folder} has no sensor {name}{source}. {remedy}")
        usual = [name for name in self.layout.usual or () if name in available]
        return list(dict.fromkeys(asked or usual or available))

    def _first(self, key: str) -> Path:
        files = [paths[key] for paths in self.layout.files(self.splits[0], [key]).values()]
        if not files:
            raise InputError(f"{self.root} has no {key} file in {self.splits[0]}. Unpack the whole of it.")
        return min(files)

    def _frames_to_probe(self) -> list[Frame]:
        split = self.splits[0]
        if frames := self.frames(split):
            return frames
        examples = [self._first(name) for name in (*self._names, LABELS)]
        raise InputError(
            f"{self.root / split} has no frame with a file in every folder. Names must be equal but for "
            f"the extension, and here they are {', '.join(f'{p.parent.name}/{p.name}' for p in examples)}."
        )

    def _listing(self, split: str) -> tuple[list[Frame], Skipped]:
        if split not in self.splits:
            remedy = self.layout.remedy(split) or suggestion(split, self.splits)
            raise InputError(f"{self.root} has no {split} split. {remedy}")
        if split not in self._listings:
            frames, unlabelled, unpaired = [], [], {}
            for name, paths in self.layout.files(split, [*self._names, LABELS]).items():
                label = paths.pop(LABELS, None)
                if label is None:
                    unlabelled.append(name)
                elif missing := tuple(sensor for sensor in self._names if sensor not in paths):
                    unpaired[name] = missing
                else:
                    frames.append(Frame(name, split, paths, label))
            self._listings[split] = frames, Skipped(split, tuple(unlabelled), unpaired)
        return self._listings[split]


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Name the file in a fault that was found in its pixels."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
