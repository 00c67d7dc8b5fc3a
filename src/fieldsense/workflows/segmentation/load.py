"""Opening a segmentation model."""

from collections.abc import Collection, Sequence
from pathlib import Path

from fieldsense.datasets.description import Description
from fieldsense.engines.graph import Graph
from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.sensors.spec import Sensor
from fieldsense.workflows.options import names


def load(model: Path | str, engine: str | None, threads: int | None, camera: Camera | None) -> Segmenter:
    return open_model(Path(model), engine, threads, camera=camera)


def open_model(
    folder: Path,
    engine: str | None,
    threads: int | None,
    callers: int = 1,
    camera: Camera | None = None,
    description: Description | None = None,
) -> Segmenter:
    """`load` for `callers` threads at once, and for the cameras of a data set."""
    manifest = manifest_of(SegmentationManifest, folder)
    graph = Graph(folder, choose(folder, manifest, engine), threads, callers)
    if description:
        camera = description.camera or camera
        sensors = tuple(_as_mounted(sensor, description) for sensor in manifest.sensors)
        manifest = manifest.model_copy(update={"sensors": sensors})
    return Segmenter(manifest, graph, camera)


def chosen_sensors(model: Segmenter, asked: str | Sequence[str] | None) -> tuple[str, ...]:
    """The sensors to read for `--sensors`, which may name derived ones."""
    chosen = model.stored(names(asked) or model.sensors)
    check_enough(model, chosen)
    return chosen


def check_enough(model: Segmenter, given: Collection[str]) -> None:
    if not model.subset(given):
        enough = (" with ".join(some) for some in model.choices(model.sensors))
        raise InputError(f"The model cannot work from {' and '.join(given)}. Give it {' or '.join(enough)}.")


def _as_mounted(sensor: Sensor, description: Description) -> Sensor:
    """What a data set does not say about a sensor's view is taken to be as in training."""
    entry = description.entry(sensor.name)
    if entry.registration or entry.camera:
        view = {"camera": entry.camera, "registration": description.registration(sensor.name)}
        return sensor.model_copy(update=view)
    return sensor.model_copy(update={"camera": None}) if description.camera else sensor
