"""The network that a training starts from: a new one, a stored one, or a fusion of stored experts."""

from collections.abc import Mapping
from typing import Any, TypeVar

from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.errors import InputError
from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.registry import DEFAULT_EXPERT, EXPERT_FUSIONS, build
from fieldsense.runtime.manifest import Architecture, SegmentationManifest
from fieldsense.sensors.spec import Sensor
from fieldsense.training.job import Request
from fieldsense.training.transfer import load_network

AnySensor = TypeVar("AnySensor", bound=Sensor)

# Where a recipe departs from a constructor's defaults.
_OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {"ssma": {"sensor_dropout": 0.15}, "stack": {"sensor_dropout": 0.15}},
    "thesis": {
        "upnet": {"dropout": 0.5},
        "lfc": {"expert": "upnet"},
        "adapnet": {"he_init": True},
        "adapnet++": {"he_init": True},
        "ssma": {"he_init": True},
        "cmode": {"gate_grid": [48, 24]},
    },
}
_STREAM_OPTIONS = "encoder", "skip_channels", "rates", "units", "context"


def starting_network(
    request: Request,
    start: SegmentationManifest | None,
    experts: Mapping[str, SegmentationManifest],
    data: SegmentationData,
) -> tuple[Any, Architecture]:
    config = request.config
    if start and request.start:
        name, options = start.architecture.name, start.architecture.options | config.network
        if request.model not in (None, name):
            raise InputError(f"{request.start} is a {name} model. Remove --model, or --from.")
        network = load_network(request.start, data.classes, **config.network)
        return network, Architecture(name=name, options=options | network.options)

    name, sensors = request.model or "fast", list(data.inputs)
    options = _recipe_options(name, config.recipe, config.network)
    trained = {sensor: load_network(config.experts[sensor], data.classes) for sensor in experts}
    given: dict[str, Any] = {
        "pretrained": len(trained) < len(sensors) and (config.weights or config.pretrained)
    }
    if trained and name == "ssma":
        first = next(iter(trained.values()))
        options = {key: first.options[key] for key in _STREAM_OPTIONS} | options
    elif trained:
        stored = {s: {"expert": m.architecture.name} | m.architecture.options for s, m in experts.items()}
        given |= {"trained": trained, "per_sensor": options.get("per_sensor", {}) | stored}
    network = build(name, sensors, len(data.classes), **options | given)
    if name == "ssma":
        for sensor, expert in trained.items():
            _adopt_stream(network, sensors.index(sensor), expert, config.experts[sensor])
    return network, Architecture(name=name, options=options | network.options)


def as_learnt(sensor: AnySensor, before: Sensor) -> AnySensor:
    """A sensor for a network that has trained before. It keeps the span that it knows, if the frames fit."""
    if sensor.kind != before.kind:
        raise InputError(
            f"{sensor.name} is {sensor.kind} here, but {before.kind} in the model. Correct its `kind`."
        )
    (low, high), margin = before.span, (before.span[1] - before.span[0]) / 10
    comparable = sensor.kind == "depth" or sensor.dtype == before.dtype
    fits = comparable and low - margin <= sensor.span[0] and sensor.span[1] <= high + margin
    return sensor.model_copy(update={"span": before.span}) if fits else sensor


def _recipe_options(name: str, recipe: str, given: dict[str, Any]) -> dict[str, Any]:
    options = _OPTIONS[recipe].get(name, {}) | given
    if name in EXPERT_FUSIONS or name == "stack":
        return _OPTIONS[recipe].get(str(options.get("expert", DEFAULT_EXPERT)), {}) | options
    return options


def _adopt_stream(
    network: SegmentationNetwork[Any], position: int, expert: SegmentationNetwork[Any], source: object
) -> None:
    """SSMA keeps an expert's encoder, eASPP and skips, and has a decoder of its own."""
    if differing := [key for key in _STREAM_OPTIONS if network.options[key] != expert.options[key]]:
        raise InputError(
            f"{source} differs from ssma's streams in its `{differing[0]}`. "
            "Give ssma experts that are built alike, or use --model cmode, which takes any."
        )
    network.streams[position].load_state_dict(expert.streams[0].state_dict())
