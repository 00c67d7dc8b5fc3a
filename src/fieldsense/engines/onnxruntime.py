"""ONNX Runtime: on CPUs, and with CUDA or TensorRT where onnxruntime-gpu is installed."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import onnxruntime as ort

from fieldsense.engines.variants import Session, Variant, cores
from fieldsense.formats.outputs import cache_folder

ort.disable_telemetry_events()

_CUDA = "CUDAExecutionProvider"
_PROVIDERS = {"onnxruntime": "CPUExecutionProvider", "cuda": _CUDA, "tensorrt": "TensorrtExecutionProvider"}


def runs(variant: Variant) -> bool:
    return _PROVIDERS[variant.engine] in ort.get_available_providers()


def compile_graph(
    graph: bytes, variant: Variant, shapes: Mapping[str, Sequence[int]], threads: int | None, callers: int
) -> Session:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = max((threads or cores()) // callers, 1)
    # Sessions that are idle would otherwise spin on the cores of the one at work.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for name, shape in shapes.items():
        for axis, length in enumerate(shape):
            options.add_free_dimension_override_by_name(f"{name}_{axis}", length)

    wanted = _PROVIDERS[variant.engine]
    providers: list[Any] = [wanted]
    if variant.engine != "onnxruntime":
        ort.preload_dlls()
    if variant.engine == "tensorrt":
        folder = cache_folder(graph + repr(shapes).encode())  # its own key leaves the shapes out
        folder.mkdir(parents=True, exist_ok=True)
        cache = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}
        providers = [(wanted, {"trt_fp16_enable": True, **cache}), _CUDA]
    session = ort.InferenceSession(graph, options, providers=providers)
    if session.get_providers()[0] != wanted:  # it falls back to another by itself
        raise RuntimeError(f"{wanted} could not start")
    return partial(session.run, None)
