"""What a training reads: the data set's sensors, as any model that it starts from knows them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fieldsense.datasets.derivation import whites_of
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.runtime.folder import depth_models
from fieldsense.runtime.manifest import MAX_SENSORS, SegmentationManifest
from fieldsense.sensors.derived import Derived
from fieldsense.sensors.spec import Sensor
from fieldsense.training.job import Request
from fieldsense.training.segmentation.start import as_learnt


def open_data(request: Request, start: SegmentationManifest | None) -> SegmentationData:
    """A stored model brings its own derived sensors, so the data set need only have their sources."""
    names = request.sensors
    if start:
        names, streams = ([sensor.name for sensor in some] for some in (start.sensors, start.streams))
        if request.sensors and {*request.sensors} not in ({*names}, {*streams}):
            raise InputError(
                f"{request.start} was trained on {','.join(streams)}. Remove --sensors, or --from."
            )
    data = SegmentationData(request.dataset, names)
    if max(len(data.sensors), len(data.inputs)) > MAX_SENSORS:
        raise InputError(f"A model takes at most {MAX_SENSORS} sensors. Choose some with --sensors.")
    for sensor in start.sensors if start else ():
        if sensor.registration and not data.description.entry(sensor.name).registration:
            raise InputError(
                f"{request.start} registers {sensor.name}, and {data.description.path} does not. Add "
                f"`sensors: {{{sensor.name}: {{registration: FILE}}}}`, or `done` for FILE if it is aligned."
            )
    return data


def manifest_fields(
    data: SegmentationData, start: SegmentationManifest | None, experts: Iterable[SegmentationManifest]
) -> dict[str, Any]:
    models = [start] if start else experts
    known = {sensor.name: sensor for model in models for sensor in (*model.sensors, *model.derived)}
    sensors = tuple(as_learnt(one, known[one.name]) if one.name in known else one for one in data.sensors)
    derived = tuple(_as_derived_before(one, known.get(one.name)) for one in data.derived)
    if not (start and start.derived):
        return {"sensors": sensors, "derived": derived, "inputs": data.inputs if derived else ()}
    now = {sensor.name: sensor for sensor in (*start.derived, *sensors, *derived)}
    for one in start.derived:
        bands = {role: now[name] for role, name in one.sources.items()}
        if one.whites and any(
            band.dtype != known[band.name].dtype or data.description.entry(band.name).white
            for band in bands.values()
        ):
            one = one.model_copy(update={"whites": whites_of(one.method, bands, data.description)})
        derived += (one,)
    return {"sensors": sensors, "derived": derived, "inputs": start.inputs}


def _as_derived_before(sensor: Derived, before: Sensor | None) -> Derived:
    """An expert keeps the colours that it learnt, whatever range this data set has."""
    if isinstance(before, Derived) and before.method == sensor.method:
        sensor = sensor.model_copy(update={"range": before.range})
    return as_learnt(sensor, before) if before else sensor


def depth_model_files(
    request: Request, start: SegmentationManifest | None, data: SegmentationData
) -> Mapping[str, Path]:
    return data.depth_models | (depth_models(request.start, start) if request.start and start else {})
