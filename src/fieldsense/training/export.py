"""From a trained network to graphs that are known to give its answers."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from fieldsense.engines.graph import Graph, part_for
from fieldsense.engines.variants import VARIANTS, Arrays
from fieldsense.runtime.choice import Probe
from fieldsense.runtime.manifest import Trial

log = logging.getLogger(__name__)

REFERENCE, _INT8 = VARIANTS["onnxruntime-fp32"], VARIANTS["openvino-int8"]
_SAME_ANSWERS = 0.9999
_SPARED_LAYERS = 1, 10
"""With the stem in int8, OpenVINO's answers drift twice as far. A ResNet's first stage is the next worst."""
_WORTHWHILE = 0.75
"""A rejected int8 graph gets a second try if it takes less than this share of the floats' time."""


class ExportError(RuntimeError):
    """A graph does not compute what its network does."""


def export(module: nn.Module, examples: Sequence[Arrays], outputs: tuple[str, ...], folder: Path) -> None:
    """Write the fp32 graph, with free axes where the examples differ in shape, and check it on each."""
    first = examples[0]
    free = {
        name: {
            axis: f"{name}_{axis}"
            for axis, length in enumerate(array.shape)
            if any(example[name].shape[axis] != length for example in examples)
        }
        for name, array in first.items()
    }
    module.eval()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The tracer takes seconds where torch.export takes minutes. What it gets wrong is caught below.
        torch.onnx.export(
            module,
            tuple(map(torch.tensor, first.values())),
            folder / REFERENCE.file,
            input_names=list(first),
            output_names=list(outputs),
            dynamic_axes=free,
            opset_version=19,
            dynamo=False,
        )
    graph = Graph(folder, REFERENCE)
    for example in examples:
        with torch.no_grad():
            expected = module(*map(torch.tensor, example.values()))
        for name, wanted, got in zip(outputs, expected, graph(example, outputs), strict=True):
            if not _agrees(got, wanted.numpy()):
                raise ExportError(f"The exported graph's {name} differs from the network's.")


def _agrees(got: np.ndarray, wanted: np.ndarray) -> bool:
    if got.shape != wanted.shape:
        return False
    if wanted.dtype.kind == "f":
        return bool(np.abs(got - wanted).max() <= 2e-3 * np.abs(wanted).max())
    return bool(np.mean(got == wanted) >= 0.99)  # ties fall either way


def quantise(folder: Path, calibration: Iterable[Arrays], outputs: tuple[str, ...], spared: int = 1) -> None:
    """Write the int8 graph of these outputs, with the ranges that these inputs reach.

    The first `spared` layers stay in floats.
    """
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF has it look for CUDA
    with redirect_stdout(StringIO()):  # and draws its own progress bars
        import nncf

        nncf.set_log_level(logging.ERROR)
        inputs, model = list(calibration), part_for(onnx.load_model(folder / REFERENCE.file), outputs)
        model = nncf.quantize(
            model,
            nncf.Dataset(inputs),
            # Only light networks need zero points, and with them OpenVINO skews a ResNet's sums.
            preset=nncf.QuantizationPreset("mixed" if _has_depthwise(model) else "performance"),
            # Our matrix products are spectra or final scores, not layers.
            ignored_scope=nncf.Scope(names=_first_layers(model, spared), types=["MatMul"], validate=False),
            subset_size=len(inputs),
        )
    onnx.save_model(model, folder / _INT8.file)


def _has_depthwise(model: onnx.ModelProto) -> bool:
    kernels = (tensor.dims for tensor in model.graph.initializer if len(tensor.dims) == 4)
    return any(inputs == 1 < min(outputs, height) for outputs, inputs, height, _ in kernels)


def _first_layers(model: onnx.ModelProto, count: int) -> list[str]:
    """The nodes up to `count` convolutions from an input."""
    depths, names = {value.name: 0 for value in model.graph.input}, []
    for node in model.graph.node:
        if node.op_type != "Shape" and (before := [depths[name] for name in node.input if name in depths]):
            depths |= dict.fromkeys(node.output, max(before) + (node.op_type == "Conv"))
            if max(before) < count:
                names.append(node.name)
    return names


def try_variants(
    folder: Path,
    probe: Probe,
    scores: Callable[[Graph], Sequence[float]],
    tolerance: float,
    write_int8: Callable[[int], None],
) -> dict[str, Trial]:
    """Score and time each variant that runs here. It is kept if no score falls by more than `tolerance`.

    `write_int8` is `quantise`, given how many layers stay in floats.
    """
    reference = scores(Graph(folder, REFERENCE))

    def tried(file: str) -> Iterator[tuple[str, Trial]]:
        for variant in (one for one in VARIANTS.values() if one.file == file and one.runs_here()):
            graph = Graph(folder, variant)
            if measured := probe.measure(graph):
                agreement, ms = measured
                # Another engine at the same precision needs no second opinion, and is slow to give one.
                same = variant == REFERENCE or (variant.precision == "fp32" and agreement >= _SAME_ANSWERS)
                loss = 0 if same else float(np.subtract(reference, scores(graph)).max())
                yield variant.name, Trial(loss=loss, agreement=agreement, ms=ms, kept=loss <= tolerance)

    floats = dict(tried(REFERENCE.file))
    worthwhile_ms = _WORTHWHILE * min(trial.ms for trial in floats.values() if trial.kept)
    for spared in _SPARED_LAYERS:
        write_int8(spared)
        int8 = dict(tried(_INT8.file))
        quickest = min(int8.values(), key=lambda trial: trial.ms, default=None)
        if not quickest or quickest.kept or quickest.ms > worthwhile_ms:
            break
    if not any(trial.kept for trial in int8.values()):
        (folder / _INT8.file).unlink()
    return floats | int8
