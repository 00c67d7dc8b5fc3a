"""The network that a terrain run starts from, and the noise that it trains against."""

import inspect
import logging
from collections.abc import Sequence
from typing import Any

from fieldsense.datasets.terrain.noise import Noises, generated_noises, recorded_noises
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.networks.registry import TERRAIN, build_from
from fieldsense.networks.terrain.base import TerrainNetwork
from fieldsense.runtime.manifest import Architecture, TerrainManifest
from fieldsense.sensors.noise import KINDS
from fieldsense.training.job import Request
from fieldsense.training.terrain.config import TerrainConfig
from fieldsense.training.transfer import load_network

log = logging.getLogger(__name__)

_GENERATED = 64
"""Sounds of each kind."""


def starting_network(
    request: Request, start: TerrainManifest | None, classes: Sequence[str], rate: int, clip_s: float
) -> tuple[TerrainNetwork, Architecture]:
    """`rate` and `clip_s` are what the recordings suggest."""
    config: TerrainConfig = request.config
    name = request.model or (start.architecture.name if start else "fast")
    if twice := sorted(config.network.keys() & {"clip_s", "window", "level", "pretrained"}):
        raise InputError(f"{twice[0]} is a setting of its own. Move it out of `network`.")
    options: dict[str, Any] = config.network | config.model_dump(
        include={"clip_s", "window", "level"}, exclude_none=True
    )
    if (
        name in TERRAIN
        and "window" not in inspect.signature(TERRAIN[name]).parameters
        and options.pop("window", 1) != 1
    ):
        raise InputError(
            f"{name} has no memory, and so no `window`. Set `clip_s`, or use --model terrainnet++."
        )
    if start and request.start:
        stored = start.architecture.options
        if TERRAIN.get(name) is not TERRAIN.get(start.architecture.name):
            raise InputError(f"{request.start} is {start.architecture.name}, not {name}. Leave out --model.")
        if not stored.get("pooling", True) and options.get("clip_s", start.clip_s) != start.clip_s:
            raise InputError(
                f"{request.start} has no pooling, so its clips stay {start.clip_s:g} s. Remove `clip_s`."
            )
        if name != "fast":
            options = {"rate": rate} | options
        elif rate != stored["rate"]:
            log.warning(
                "%s keeps the mel bands that it has for recordings at %d Hz.", request.start, stored["rate"]
            )
        network = load_network(request.start, classes, **options)
    else:
        if name == "fast":
            options = {"clip_s": clip_s, "pretrained": config.weights or config.pretrained} | options
        network = build_from(TERRAIN, name, 1 + len(classes), **{"rate": rate} | options)
    return network, Architecture(name=name, options=network.options)


def training_noises(config: TerrainConfig, seconds: float, rate: int, seed: int) -> Noises:
    """A folder's categories, with the generated kinds or only white noise beside them."""
    noise = config.noise
    kinds = KINDS if noise.generated or not noise.folder else ["white"]
    noises = generated_noises(kinds, seconds + 1, _GENERATED, rate, [seed, 1])
    for name, sounds in (recorded_noises(noise.folder, rate) if noise.folder else {}).items():
        made = noises.get(name, [])  # then the two are drawn equally often
        noises[name] = made + sounds * max(len(made) // len(sounds), 1)
    if unknown := [name for name in noise.concentration if name not in noises]:
        raise InputError(
            f"noise.concentration: there is no noise named {unknown[0]}. {suggestion(unknown[0], noises)}"
        )
    return noises
