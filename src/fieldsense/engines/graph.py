"""An ONNX graph with several outputs, of which only those asked for are computed."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from fieldsense.engines.variants import FLOAT_GRAPH, Arrays, Session, Variant
from fieldsense.errors import InputError

_SPARE_SESSIONS = 4


class Graph:
    """Compiles once for each set of outputs and input shapes, since engines are fastest on fixed shapes.

    `callers` is how many threads will call at once. They share `threads` cores, by default all.
    """

    def __init__(self, folder: Path, variant: Variant, threads: int | None = None, callers: int = 1) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        self.folder, self.variant, self.threads, self.callers = folder, variant, threads, callers
        # An int8 graph may hold only the usual outputs. The rest then come from the float one.
        self._models = [_read(folder / file) for file in dict.fromkeys([variant.file, FLOAT_GRAPH])]
        self._lock = threading.Lock()
        self._compiled = lru_cache(len(self._models[-1].graph.output) + _SPARE_SESSIONS)(self._compile)

    def __call__(self, inputs: Arrays, outputs: tuple[str, ...]) -> Sequence[NDArray[Any]]:
        """`inputs` must be exactly those that `outputs` depend on."""
        with self._lock:
            session = self._compiled(tuple((name, array.shape) for name, array in inputs.items()), outputs)
        return session({name: np.ascontiguousarray(array) for name, array in inputs.items()})

    def _compile(self, shapes: tuple[tuple[str, tuple[int, ...]], ...], outputs: tuple[str, ...]) -> Session:
        model = next(m for m in self._models if {*outputs} <= {output.name for output in m.graph.output})
        part = part_for(model, outputs).SerializeToString()
        return self.variant.backend.compile_graph(
            part, self.variant, dict(shapes), self.threads, self.callers
        )


def timings_ms(call: Callable[[], object], seconds: float, least: int = 3) -> NDArray[np.float64]:
    """The times of repeated calls, after two to warm up."""
    call()
    call()
    marks = [time.perf_counter()]
    while len(marks) <= least or marks[-1] - marks[0] < seconds:
        call()
        marks.append(time.perf_counter())
    return np.diff(marks) * 1000


def _read(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model(path, load_external_data=False)
    except (OSError, DecodeError) as error:
        raise InputError(f"{path} is missing or damaged. Copy the whole model folder again.") from error
    tensors = [*model.graph.initializer, *(a.t for node in model.graph.node for a in node.attribute)]
    if any(tensor.data_location == tensor.EXTERNAL for tensor in tensors):
        raise InputError(f"{path} refers to other files, which no graph of ours does. Train the model again.")
    return model


def part_for(model: onnx.ModelProto, outputs: tuple[str, ...]) -> onnx.ModelProto:
    """The nodes that `outputs` depend on. onnx's own extractor would first infer every shape."""
    graph, needed, nodes = model.graph, set(outputs), []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            nodes.append(node)
            needed.update(filter(None, node.input))
    by_name = {output.name: output for output in graph.output}
    part = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    part.graph.name = graph.name
    part.graph.node.extend(reversed(nodes))
    part.graph.input.extend(value for value in graph.input if value.name in needed)
    part.graph.output.extend(by_name[name] for name in outputs)
    part.graph.initializer.extend(tensor for tensor in graph.initializer if tensor.name in needed)
    return part
