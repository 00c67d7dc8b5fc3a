"""From a trained network to graphs that are known to give its answers."""

import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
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


def quantise(folder: Path, calibration: Iterable[Arrays], outputs: tuple[str, ...]) -> None:
    """Write the int8 graph of these outputs, with the ranges that these inputs reach."""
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
            # Our matrix products are final scores, not layers.
            ignored_scope=nncf.Scope(names=_stems(model), types=["MatMul"], validate=False),
            subset_size=len(inputs),
        )
    onnx.save_model(model, folder / _INT8.file)


def _has_depthwise(model: onnx.ModelProto) -> bool:
    return any(field.name == "group" and field.i > 1 for node in model.graph.node for field in node.attribute)


def _stems(model: onnx.ModelProto) -> list[str]:
    """The convolutions that read the inputs. With those in int8, OpenVINO's answers drift twice as far."""
    unlearnt, stems = {value.name for value in model.graph.input}, []
    for node in model.graph.node:
        if node.op_type != "Shape" and not unlearnt.isdisjoint(node.input):
            if node.op_type == "Conv":
                stems.append(node.name)
            else:
                unlearnt.update(node.output)
    return stems


def try_variants(
    folder: Path, probe: Probe, scores: Callable[[Graph], Sequence[float]], tolerance: float
) -> dict[str, Trial]:
    """Score and time each variant that runs here. It is kept if no score falls by more than `tolerance`."""
    reference = scores(Graph(folder, REFERENCE))
    trials = {}
    for name, variant in VARIANTS.items():
        if not (folder / variant.file).exists() or not variant.runs_here():
            continue
        graph = Graph(folder, variant)
        if measured := probe.measure(graph):
            # Another engine at the same precision needs no second opinion, and is the slowest to give one.
            same = variant == REFERENCE or (variant.precision == "fp32" and measured[0] >= _SAME_ANSWERS)
            loss = 0 if same else float(np.subtract(reference, scores(graph)).max())
            trials[name] = Trial(loss=loss, agreement=measured[0], ms=measured[1], kept=loss <= tolerance)
    if not any(trial.kept for name, trial in trials.items() if VARIANTS[name].file == _INT8.file):
        (folder / _INT8.file).unlink(missing_ok=True)
    return trials
