"""A stored model as a PyTorch network again, for its own classes or for others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from fieldsense.errors import InputError
from fieldsense.networks.base import SegmentationNetwork
from fieldsense.networks.registry import build
from fieldsense.runtime.folder import WEIGHTS, read_manifest


def load_network(
    folder: Path | str, classes: Sequence[str] | None = None, **options: Any
) -> SegmentationNetwork[Any]:
    """The network in eval mode. Given `classes`, those it knows carry over by name and the rest start afresh.

    `options` override those that it was built with.
    """
    manifest, path = read_manifest(Path(folder)), Path(folder, WEIGHTS)
    old, new = manifest.classes, classes or manifest.classes
    sensors, architecture = [sensor.name for sensor in manifest.sensors], manifest.architecture
    options = architecture.options | options | {"pretrained": False}
    network, wider = (build(architecture.name, sensors, len(new) + more, **options) for more in (0, 1))
    common = [name for name in new if name in old]
    old_rows, new_rows = (torch.tensor([names.index(name) for name in common]).long() for names in (old, new))
    try:
        stored = load_file(path)
        for (key, tensor), grown in zip(
            network.state_dict().items(), wider.state_dict().values(), strict=True
        ):
            # The axes that count classes are those that grow with them, and they always lead.
            axes = sum(a != b for a, b in zip(tensor.shape, grown.shape, strict=True))
            if not axes:
                tensor.copy_(stored[key])
            else:
                source, target = (
                    torch.meshgrid([rows] * axes, indexing="ij") for rows in (old_rows, new_rows)
                )
                tensor[target] = stored[key][source]
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or does not fit the configured `network`. Copy it again, or remove that key."
        ) from error
    return network.eval()
