"""The architectures by name."""

from collections.abc import Callable, Sequence
from typing import Any

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.networks.adapnet_pp import AdapNetPP
from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.fast import LARGE, Fast
from fieldsense.networks.ssma import SSMA


def _adapnet_pp(sensors: Sequence[str], classes: int, **options: Any) -> AdapNetPP:
    if len(sensors) > 1:
        raise InputError(f"adapnet++ takes one sensor. Use --sensors {sensors[0]}, or --model ssma for all.")
    return AdapNetPP(classes, **options)


ARCHITECTURES: dict[str, Callable[..., SegmentationNetwork[Any]]] = {
    "fast": Fast,
    "fast-large": lambda sensors, classes, **options: Fast(sensors, classes, **LARGE | options),
    "adapnet++": _adapnet_pp,
    "ssma": SSMA,
}


def build(name: str, sensors: Sequence[str], classes: int, **options: Any) -> SegmentationNetwork[Any]:
    if name not in ARCHITECTURES:
        raise InputError(f"There is no model named {name}. {suggestion(name, ARCHITECTURES)}")
    try:
        return ARCHITECTURES[name](sensors, classes, **options)
    except TypeError as error:
        raise InputError(f"{name} cannot be built with these options: {error}. Correct `network`.") from error
