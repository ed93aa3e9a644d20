"""Where a network runs, and in which precision."""

import ctypes
import os
import platform
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gtbuild.errors import GtbuildError

MAX_DEFAULT_WORKERS = 8
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{self.where} ({str(self.dtype).removeprefix('torch.')})"

    @property
    def is_cuda(self) -> bool:
        return self.where.type == "cuda"

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.where.type, self.dtype if mixed else None, enabled=mixed)

    def place(self, network: nn.Module) -> None:
        network.to(self.where, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def put(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.where, non_blocking=True)

    def images(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) as the networks take it: here, and with the colours second."""
        return self.put(pixels).permute(0, 3, 1, 2)


def pick_device(name: str = "auto", fp32: bool = False) -> Device:
    """CUDA if there is one, in the 16-bit type that the hardware computes natively, if any."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        native_bf16 = torch.cpu._is_avx512_bf16_supported()
        return Device(torch.device(name), torch.bfloat16 if native_bf16 and not fp32 else torch.float32)
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if (name if name != "cuda" else "cuda:0") not in gpus:
        raise GtbuildError(f"There is no device {name!r} here. Choose from: {', '.join(['cpu', *gpus])}.")
    half = torch.bfloat16 if torch.cuda.get_device_capability(name)[0] >= 8 else torch.float16
    return Device(torch.device(name), torch.float32 if fp32 else half)


def default_workers() -> int:
    """Loader processes for a GPU: the cores that this job may use, less the trainer's own."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1, 0), MAX_DEFAULT_WORKERS)


def keep_freed_memory() -> None:
    """Make glibc reuse freed tensors. Faulting their pages in anew costs a tenth of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)
