"""OpenVINO, on CPUs."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import openvino as ov
from numpy.typing import NDArray

from fieldsense.engines.variants import Arrays, Session, Variant

_HINTS = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}


@cache
def _core() -> Any:
    return ov.Core()


def runs(variant: Variant) -> bool:
    return variant.precision.upper() in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def compile_graph(
    graph: bytes, variant: Variant, shapes: Mapping[str, Sequence[int]], threads: int | None, callers: int
) -> Session:
    model = _core().read_model(graph)
    model.reshape({name: list(shape) for name, shape in shapes.items()})
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", "NUM_STREAMS": callers}
    if threads:
        settings["INFERENCE_NUM_THREADS"] = threads
    if variant.precision in _HINTS:
        settings["INFERENCE_PRECISION_HINT"] = _HINTS[variant.precision]
    compiled = _core().compile_model(model, "CPU", settings)
    local = threading.local()

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        return list(local.request.infer(dict(inputs), share_inputs=True).values())

    return run
