"""The ways to run a graph: an engine at a precision."""

import hashlib
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
Session = Callable[[Arrays], Sequence[NDArray[Any]]]
"""A compiled graph. Any thread may call it, and owns the arrays that it returns."""

FLOAT_GRAPH = "graph.onnx"
_PACKAGES = "openvino", "onnxruntime", "onnxruntime-gpu", "tensorrt"


@dataclass(frozen=True)
class Variant:
    engine: str
    precision: str

    @property
    def name(self) -> str:
        return f"{self.engine}-{self.precision}"

    @property
    def file(self) -> str:
        return "graph-int8.onnx" if self.precision == "int8" else FLOAT_GRAPH

    @property
    def backend(self) -> ModuleType:
        """The module with `runs(variant)` and `compile_graph(...)`, imported only when it is used."""
        library = "openvino" if self.engine == "openvino" else "onnxruntime"
        return import_module(f"fieldsense.engines.{library}")

    def runs_here(self) -> bool:
        return self.backend.runs(self)


VARIANTS = {
    variant.name: variant
    for engine, precisions in {
        "openvino": ("fp32", "bf16", "fp16", "int8"),
        "onnxruntime": ("fp32", "int8"),
        "cuda": ("fp32",),
        "tensorrt": ("fp16",),
    }.items()
    for variant in (Variant(engine, precision) for precision in precisions)
}


def cores() -> int:
    """How many processors this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def callers(threads: int | None = None) -> int:
    """How many frames to work on at once when only throughput counts."""
    return min(threads or cores(), 4)


def machine_id() -> str:
    """Changes when another variant might be the fastest, or give other answers."""
    facts = [platform.machine(), platform.system(), str(cores()), str(os.getenv("CUDA_VISIBLE_DEVICES"))]
    facts += [found.version + name for name in _PACKAGES for found in metadata.distributions(name=name)]
    facts += sorted(path.name for path in Path("/dev").glob("nvidia[0-9]*"))
    if (info := Path("/proc/cpuinfo")).exists():
        keys = "model name", "flags", "Features", "CPU part"
        facts += sorted({line for line in info.read_text().splitlines() if line.startswith(keys)})
    else:
        facts.append(platform.processor())
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:16]
