"""What a training reads: the data set's sensors, as any model that it starts from knows them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.runtime.folder import depth_models
from fieldsense.runtime.manifest import MAX_SENSORS, Manifest
from fieldsense.training.job import Request
from fieldsense.training.segmentation.start import as_learnt


def open_data(request: Request, start: Manifest | None) -> SegmentationData:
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
    data: SegmentationData, start: Manifest | None, experts: Iterable[Manifest]
) -> dict[str, Any]:
    models = [start] if start else experts
    known = {sensor.name: sensor for model in models for sensor in (*model.sensors, *model.derived)}
    sensors, derived = (
        tuple(as_learnt(one, known[one.name]) if one.name in known else one for one in some)
        for some in (data.sensors, data.derived)
    )
    if start and start.derived:
        return {"sensors": sensors, "derived": (*derived, *start.derived), "inputs": start.inputs}
    return {"sensors": sensors, "derived": derived, "inputs": data.inputs if derived else ()}


def depth_model_files(request: Request, start: Manifest | None, data: SegmentationData) -> Mapping[str, Path]:
    return data.depth_models | (depth_models(request.start, start) if request.start and start else {})
