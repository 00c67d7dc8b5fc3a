"""A segmentation data set on disk, in our layout or a public one."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import load_description
from fieldsense.datasets.labels import LabelTable, class_colors
from fieldsense.datasets.layout import LABELS
from fieldsense.datasets.rig import Rig, blaming
from fieldsense.datasets.samples import Frame, Sample, Skipped
from fieldsense.datasets.survey import Survey, survey
from fieldsense.errors import InputError
from fieldsense.formats.orientation import Decoded
from fieldsense.sensors.alignment import grid_size
from fieldsense.sensors.sizes import Size, same_shape, size_of, size_text
from fieldsense.sensors.spec import Sensor

__all__ = ["LABELS", "Frame", "Sample", "SegmentationData", "Skipped", "Survey"]

log = logging.getLogger(__name__)


class SegmentationData(Rig):
    """Holds names only; pixels are read on request. A split is not listed until it is asked for."""

    def __init__(self, path: Path | str, sensors: Sequence[str] | None = None) -> None:
        description = load_description(path)
        if description.task != "segmentation":
            raise InputError(f"{description.path} is for {description.task}. Give a segmentation data set.")
        if not description.classes:
            raise InputError(f"{description.path} has no classes. Add a line: classes: [sky, trail, grass]")
        self.synthetic, self.classes = description.synthetic, tuple(description.classes)
        self.colors = class_colors(description)
        self._table = LabelTable(description)
        self._listings: dict[str, tuple[list[Frame], Skipped]] = {}
        super().__init__(description, description.layout, sensors, also=[LABELS])

    def frames(self, split: str) -> list[Frame]:
        """The labelled frames that have every chosen sensor, in order of time."""
        return list(self._listing(split)[0])

    def skipped(self, split: str) -> Skipped:
        """What `frames` left out, and why."""
        return self._listing(split)[1]

    def read(self, frame: Frame, sensors: Sequence[Sensor] | None = None) -> Sample:
        """Decode a frame, for our sensors or a model's."""
        sensors = self.sensors if sensors is None else sensors
        if absent := [sensor.name for sensor in sensors if sensor.name not in frame.paths]:
            raise InputError(f"{self.root / frame.split} was opened without {absent[0]}, which is needed.")
        # All sensors are decoded, since any of them may carry the frame's rotation.
        files = self.decode(frame.paths)
        return self.sample(frame, files, self.layout.decode(LABELS, frame.label_path), sensors)

    def read_labels(self, frame: Frame) -> NDArray[np.uint8]:
        return self.read(frame, ()).labels

    def sample(
        self, frame: Frame, files: Mapping[str, Decoded], mask: Decoded, sensors: Sequence[Sensor]
    ) -> Sample:
        """Convert a frame's decoded files, and check that they fit together."""
        pixels = self.upright({**files, LABELS: mask}, self._table)
        readings = self.readings(pixels, frame.paths, sensors)
        with blaming(frame.paths[self._names[0]]):
            size = grid_size(pixels, self.sensors, self.camera)
        check_mask(mask.path, pixels[LABELS], size, exact=mask.names is not None)
        return Sample(frame.name, readings, pixels[LABELS], size)

    def survey(self, frames: Sequence[Frame]) -> Survey:
        """Decode every file once, and refuse whatever would spoil training or scores."""
        result = survey(self, frames)
        if result.faults:
            others = len(result.faults) - 1
            more = f" `fieldsense check` lists {others} more." if others else ""
            raise InputError(result.faults[0] + more)
        for note in result.notes:
            log.warning(note)
        return result

    def _listing(self, split: str) -> tuple[list[Frame], Skipped]:
        if split not in self._listings:
            frames, unlabelled, unpaired = [], [], {}
            for name, paths in self.files(split).items():
                if LABELS not in paths:
                    unlabelled.append(name)
                elif missing := tuple(sensor for sensor in self._names if sensor not in paths):
                    unpaired[name] = missing
                elif (view := paths[LABELS].parent.name) in self.description.sensors and self._is_aside(view):
                    raise InputError(
                        f"{paths[LABELS]} was drawn on {view}, which has a view of its own. "
                        "Label the main camera's frames."
                    )
                else:
                    frames.append(Frame(name, split, {key: paths[key] for key in self._names}, paths[LABELS]))
            self._listings[split] = frames, Skipped(split, tuple(unlabelled), unpaired)
        return self._listings[split]

    def _is_aside(self, sensor: str) -> bool:
        return sensor not in self.main_views and sensor not in self.description.exclude


def check_mask(path: Path, labels: NDArray[np.uint8], frame: Size, exact: bool = False) -> None:
    """`exact` allows only the rounding of a pixel, so that a slight crop is not taken for a scaled copy."""
    width, height = size_of(labels)
    skewed = abs(width * frame[1] - height * frame[0]) > max(width, height, *frame)
    if not same_shape(size_of(labels), frame) or (exact and skewed):
        raise InputError(
            f"{path} is {size_text(size_of(labels))}, but its frame is {size_text(frame)}. "
            "Export the mask again, of the whole frame and the same way up."
        )
