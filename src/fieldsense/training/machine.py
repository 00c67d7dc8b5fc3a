"""How this machine trains best. It follows from the hardware, not from a timing, so that runs repeat."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import nn

from fieldsense.engines.variants import cores
from fieldsense.errors import InputError
from fieldsense.training.depthwise import quick_depthwise

Precision = Literal["32-true", "bf16-mixed", "16-mixed"]

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Machine:
    device: str
    precision: Precision
    workers: int
    """Processes that prepare batches. With few cores they would only take turns with the network."""

    @classmethod
    def choose(cls, device: str | None = None, precision: Precision | None = None) -> Self:
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        # Only forked workers share the cached frames, and only Linux forks safely.
        spare = cores() if platform.system() == "Linux" else 1
        if device == "cpu":
            native = torch.cpu._is_avx512_bf16_supported()
            return cls(device, precision or ("bf16-mixed" if native else "32-true"), min(spare // 8, 8))
        if not torch.cuda.is_available():
            raise InputError("PyTorch finds no CUDA device. Remove `device: cuda` from the config file.")
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return cls(device, precision or ("bf16-mixed" if native else "16-mixed"), min(spare - 1, 8))

    def __str__(self) -> str:
        name = torch.cuda.get_device_name() if self.device == "cuda" else f"{cores()} CPU cores"
        return f"{name}, {self.precision}"

    @contextmanager
    def tuned(self, network: nn.Module) -> Iterator[None]:
        """Lay the network out, and set the process up, for quick steps."""
        network.to(memory_format=torch.channels_last)
        with ExitStack() as stack:
            if self.device == "cpu":
                _keep_freed_memory()
                stack.enter_context(quick_depthwise(network))
                torch.set_flush_denormal(True)
                stack.callback(torch.set_flush_denormal, False)
            yield


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel, and faulting them in again takes a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        for setting in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(setting, 2**30)
