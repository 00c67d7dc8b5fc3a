"""Sensors that are computed from others, by the same code in training and on the robot."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from fieldsense.geometry.camera import Camera
from fieldsense.sensors import vegetation
from fieldsense.sensors.hha import hha
from fieldsense.sensors.holes import fill_holes
from fieldsense.sensors.jet import jet
from fieldsense.sensors.monocular import DepthModel, Output, Pixels
from fieldsense.sensors.spec import Reading, Sensor
from fieldsense.sensors.stereo import stereo_depth

Method = Literal["filled", "jet", "hha", "stereo", "monocular", "ndvi", "evi", "nrg"]

ROLES = {
    "filled": ("depth",),
    "jet": ("depth",),
    "hha": ("depth",),
    "stereo": ("left", "right"),
    "monocular": ("image",),
}
"""What each method reads. A vegetation index reads whichever bands there are."""
BY_NAME: dict[str, Method] = {"hha": "hha", "jet": "jet", "ndvi": "ndvi", "evi": "evi", "nrg": "nrg"}
"""These need no line of YAML."""


class DepthSettings(BaseModel):
    """How to run an ONNX depth model: see `DepthModel`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    output: Output
    pixels: Pixels = "imagenet"
    size: tuple[PositiveInt, PositiveInt] | None = None


class Derived(Sensor):
    """`sources` names the sensor in each of the method's roles, and `whites` a band's full scale.

    `range` holds the values that jet shows as its first and last colour.
    """

    method: Method
    sources: dict[str, str]
    whites: dict[str, PositiveFloat] = Field(default_factory=dict)
    range: tuple[float, float] = (0, 1)
    settings: DepthSettings | None = None

    @property
    def is_photo(self) -> bool:
        return self.method == "nrg"

    @property
    def estimated(self) -> bool:
        """Whether it can fail while its sources work, as stereo does in the dark."""
        return self.method in ("stereo", "monocular")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if {*self.sources} != {*ROLES.get(self.method, self.sources)} or not self.sources:
            raise ValueError(f"{self.method} lacks a source")
        if (self.method == "monocular") != bool(self.settings):
            raise ValueError("only a depth model has settings, and it needs them")
        return self


def lineage(sensors: Iterable[Sensor]) -> dict[str, set[str]]:
    """Each sensor, with itself and all that it is computed from. Sources must come before their products."""
    found: dict[str, set[str]] = {}
    for sensor in sensors:
        sources = sensor.sources.values() if isinstance(sensor, Derived) else ()
        found[sensor.name] = {sensor.name}.union(*(found[source] for source in sources))
    return found


class Deriver:
    """Adds the derived ones of `sensors` to aligned readings. Any thread may call it.

    `files` has the ONNX file of each sensor that comes from a depth model.
    """

    def __init__(self, sensors: Sequence[Sensor], files: Mapping[str, Path], threads: int | None) -> None:
        self._specs = {sensor.name: sensor for sensor in sensors}
        self._derived = [sensor for sensor in sensors if isinstance(sensor, Derived)]
        self.models = {
            one.name: DepthModel(files[one.name], **one.settings.model_dump(), threads=threads)
            for one in self._derived
            if one.settings
        }

    def __call__(
        self, aligned: Mapping[str, Reading], camera: Camera | None, only: Collection[str] | None = None
    ) -> dict[str, Reading]:
        """The readings, and each derived one whose sources are there. `camera` has a size."""
        readings = dict(aligned)
        for sensor in self._derived:
            if (only is None or sensor.name in only) and readings.keys() >= {*sensor.sources.values()}:
                given = {role: readings[name] for role, name in sensor.sources.items()}
                readings[sensor.name] = self._derive(sensor, given, camera)
        return readings

    def _derive(self, sensor: Derived, given: Mapping[str, Reading], camera: Camera | None) -> Reading:
        match sensor.method:
            case "filled":
                return fill_holes(given["depth"])
            case "jet":
                holed = self._specs[sensor.sources["depth"]].kind == "depth"
                return jet(fill_holes(given["depth"]) if holed else given["depth"], sensor.range)
            case "hha":
                return hha(given["depth"], camera)
            case "stereo":
                return stereo_depth(given["left"], given["right"], camera)
            case "monocular":
                return self.models[sensor.name](given["image"])
        picture = vegetation.picture(sensor.method, given, sensor.whites)
        # Where a band is black because its camera does not see, the index would be at one end of its scale.
        for registration in filter(
            None, (self._specs[name].registration for name in sensor.sources.values())
        ):
            seen, picture = picture, np.full_like(picture, 0 if sensor.method == "nrg" else 128)
            registration.crop(picture)[:] = registration.crop(seen)
        return picture
