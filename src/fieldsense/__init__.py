"""Senses for mobile robots."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries report usage unless told otherwise before they load.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
)

if TYPE_CHECKING:
    from fieldsense.errors import InputError
    from fieldsense.geometry.camera import Camera
    from fieldsense.workflows.baselines import baselines
    from fieldsense.workflows.bench import bench
    from fieldsense.workflows.check import check
    from fieldsense.workflows.demo import demo
    from fieldsense.workflows.evaluate import evaluate
    from fieldsense.workflows.explain import explain
    from fieldsense.workflows.extract import extract
    from fieldsense.workflows.label import label
    from fieldsense.workflows.load import load
    from fieldsense.workflows.predict import predict
    from fieldsense.workflows.prepare import prepare
    from fieldsense.workflows.prune import prune
    from fieldsense.workflows.run import run
    from fieldsense.workflows.search import search
    from fieldsense.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "Camera",
    "InputError",
    "baselines",
    "bench",
    "check",
    "demo",
    "evaluate",
    "explain",
    "extract",
    "label",
    "load",
    "predict",
    "prepare",
    "prune",
    "run",
    "search",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and a robot pay only for what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'fieldsense' has no attribute {name!r}")
    home = {"Camera": "geometry.camera", "InputError": "errors"}.get(name, f"workflows.{name}")
    return getattr(import_module(f"fieldsense.{home}"), name)
