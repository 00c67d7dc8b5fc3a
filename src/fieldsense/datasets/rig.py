"""The sensors of a data set, stored and derived, whether or not its frames have labels."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fieldsense.datasets.derivation import Recipe, method_of, recipes, specify
from fieldsense.datasets.description import Description
from fieldsense.datasets.labels import LabelTable
from fieldsense.datasets.layout import LABELS, Files, Layout
from fieldsense.datasets.probing import probe_sensor, span_of, spread
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.formats.orientation import Decoded, turn_together
from fieldsense.sensors.alignment import align, grid_size
from fieldsense.sensors.derived import BY_NAME, ROLES, Derived, Deriver, lineage
from fieldsense.sensors.scale import default_size
from fieldsense.sensors.sizes import size_of
from fieldsense.sensors.spec import Reading, Sensor
from fieldsense.sensors.stereo import swapped

log = logging.getLogger(__name__)

_PROBES = 8


class Rig:
    """`inputs` names the sensors in use. `sensors` are the stored ones that they need, `derived` the rest.

    `also` are further keys, such as the labels, that a frame must have to be probed.
    """

    def __init__(
        self, description: Description, layout: Layout, asked: Sequence[str] | None, also: Sequence[str] = ()
    ) -> None:
        self.description, self.layout, self.root = description, layout, description.root
        self.splits, self._also = layout.splits(), also
        self._files: dict[str, Files] = {}

        available = [name for name in layout.sensors() if name not in description.exclude]
        inputs = self._chosen(available, asked)
        planned = recipes(inputs, available, description)
        needed = [*inputs, *(source for recipe in planned.values() for source in recipe.sources.values())]
        self._names = [name for name in dict.fromkeys(needed) if name not in planned]
        frames = self._frames_to_probe()
        probed = {n: probe_sensor(n, [paths[n] for paths in frames], description) for n in self._names}
        # The first sensor sets the frame's size and gets the largest encoder: colour, then grey, then depth.
        grey = {name for name, (sensor, _) in probed.items() if sensor.channels == 1}
        available.sort(key=lambda name: (name != "rgb", description.is_depth(name), name in grey))
        if planned or not asked:
            self._names.sort(key=available.index)
        self.sensors = tuple(probed[name][0] for name in self._names)
        self.inputs = tuple(inputs if asked else self._usual(inputs, planned))

        own = {name for name, entry in description.sensors.items() if entry.camera}
        own |= {name for name in available if description.registration(name)}
        self.main_views = [name for name in available if name not in own]
        """The stored sensors, in use or not, that are said to see as the masks and `camera` do."""

        # Intrinsics are for the first sensor's frames, even when that sensor is left out.
        self.camera = description.camera
        if self.camera and not self.camera.size:
            main = (self.main_views or available)[0]
            size = (
                probed[main][1] if main in probed else size_of(layout.decode(main, self._first(main)).pixels)
            )
            self.camera = self.camera.resized(size)

        entries = {name: description.entry(name) for name in planned}
        self.depth_models = {
            n: description.locate(entry.model) for n, entry in entries.items() if entry.model
        }
        self.derived: tuple[Derived, ...] = ()
        for name, recipe in planned.items():
            known = {sensor.name: sensor for sensor in (*self.sensors, *self.derived)}
            self.derived += (self._tried(specify(name, recipe, known, description)),)
        if not self.camera and any(sensor.method == "hha" for sensor in self.derived):
            log.warning("%s has no `camera`, so HHA takes the lens to be 64 degrees wide.", description.path)

    def files(self, split: str) -> Files:
        """Those of the stored sensors in use, and of `also`. A frame may lack some."""
        if split not in self.splits:
            remedy = self.layout.remedy(split) or suggestion(split, self.splits)
            raise InputError(f"{self.root} has no {split} split. {remedy}")
        if split not in self._files:
            self._files[split] = self.layout.files(split, [*self._names, *self._also])
        return self._files[split]

    def decode(self, paths: Mapping[str, Path]) -> dict[str, Decoded]:
        return {key: self.layout.decode(key, path) for key, path in paths.items()}

    def upright(
        self, files: Mapping[str, Decoded], table: LabelTable | None = None
    ) -> dict[str, NDArray[Any]]:
        """A frame's pixels, all the same way up. Given a `table`, its mask holds class positions."""
        if table and LABELS in files:
            files = {**files, LABELS: files[LABELS]._replace(pixels=table.positions(files[LABELS]))}
        return turn_together(files, self.description.exif)

    def readings(
        self, pixels: Mapping[str, NDArray[Any]], paths: Mapping[str, Path], sensors: Sequence[Sensor]
    ) -> dict[str, Reading]:
        """For our sensors or a model's. Depth is converted by our own scale either way."""
        readings = {}
        for sensor in sensors:
            with blaming(paths[sensor.name]):
                readings[sensor.name] = self._reading(pixels[sensor.name], sensor)
        return readings

    def probes(self, sensors: Sequence[Sensor]) -> Iterator[dict[str, Reading]]:
        """Readings of a few frames of the first split. A damaged file is named when its frame is read."""
        names = {sensor.name for sensor in sensors}
        for paths in spread([p for p in self.files(self.splits[0]).values() if names <= {*p}], _PROBES):
            with suppress(InputError):
                pixels = self.upright(self.decode({name: paths[name] for name in names}))
                yield self.readings(pixels, paths, sensors)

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
        description = self.description
        folder = self.root if self.layout.usual else self.root / self.splits[0]
        if not available:
            raise InputError(f"{folder} has no sensor's images. Put them in {folder / 'rgb'}.")
        declared = [name for name in description.sensors if name not in description.exclude]
        method = partial(method_of, stored=available, description=description)
        for name in asked or declared:
            if name not in available and not method(name):
                source = "" if asked else f", which {description.path} names"
                known = dict.fromkeys([*available, *filter(method, declared), *BY_NAME])
                remedy = self.layout.remedy(name) or suggestion(name, known)
                raise InputError(f"{folder} has no sensor {name}{source}. {remedy}")
        usual = [name for name in self.layout.usual or () if name in available]
        return list(dict.fromkeys(asked or [*(usual or available), *filter(method, declared)]))

    def _usual(self, inputs: Sequence[str], planned: Mapping[str, Recipe]) -> list[str]:
        """A derived sensor takes the place of its sources, but for a photograph that comes first."""
        replaced = {source for recipe in planned.values() for source in recipe.sources.values()}
        replaced -= {first.name for first in self.sensors[:1] if first.is_photo}
        return [name for name in [*self._names, *planned] if name in inputs and name not in replaced]

    def _first(self, key: str) -> Path:
        files = [paths[key] for paths in self.layout.files(self.splits[0], [key]).values()]
        if not files:
            raise InputError(f"{self.root} has no {key} file in {self.splits[0]}. Unpack the whole of it.")
        return min(files)

    def _frames_to_probe(self) -> list[dict[str, Path]]:
        split, keys = self.splits[0], [*self._names, *self._also]
        if frames := [paths for paths in self.files(split).values() if len(paths) == len(keys)]:
            return frames
        examples = [self._first(key) for key in keys]
        raise InputError(
            f"{self.root / split} has no frame with a file in every folder. Names must be equal but for "
            f"the extension, and here they are {', '.join(f'{p.parent.name}/{p.name}' for p in examples)}."
        )

    def _tried(self, sensor: Derived) -> Derived:
        """Estimated depth is made for a few frames, to learn its span and to refuse what gives none."""
        if not sensor.estimated:
            return sensor
        sensors = (*self.sensors, *self.derived, sensor)
        needed = lineage(sensors)[sensor.name]
        stored = [one for one in self.sensors if one.name in needed]
        derive = Deriver(sensors, self.depth_models, None)
        samples = list(self.probes(stored))
        with blaming(self.description.path):
            sizes = [default_size(grid_size(readings, stored, self.camera)) for readings in samples]
            made = [
                derive(align(readings, stored, self.camera, size), self.camera, needed)
                for readings, size in zip(samples, sizes, strict=True)
            ]
        if sensor.settings:
            derive.models[sensor.name].check(readings[sensor.sources["image"]] for readings in made)
        elif 2 * sum(swapped(*(one[sensor.sources[eye]] for eye in ROLES["stereo"])) for one in made) > len(
            made
        ):
            raise InputError(
                f"The pair of {sensor.name} matches only with left and right exchanged. Swap the two in its "
                f"`from`, in {self.description.path}."
            )
        values = [readings[sensor.name][::4, ::4] for readings in made]
        if not any(frame.any() for frame in values):
            raise InputError(
                f"{sensor.name} has no distance in any frame tried. Check in {self.description.path} "
                "that a stereo pair is rectified, or that a depth model's `pixels` are as it expects."
            )
        return sensor.model_copy(update={"span": span_of(values, True)}) if sensor.kind == "depth" else sensor


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name the file in a fault that was found in its pixels."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
