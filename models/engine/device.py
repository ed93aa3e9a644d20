"""Where a network runs, and in which precision."""

import ctypes
import os
import platform
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from gtbuild.errors import GtbuildError
from gtbuild_models.engine.recipe import AUTO

MAX_DEFAULT_WORKERS = 8
_FIRST_CUDA_WITH_BF16 = 8  # The compute capability of Ampere.
_GLIBC_OPTIONS = {"M_TRIM_THRESHOLD": -1, "M_MMAP_THRESHOLD": -3}


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype  # Of mixed precision. Weights are always float32.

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

    def speed_up_counting(self, network: nn.Module) -> None:
        """Make torch use oneDNN for 1 x 1 convolutions on a CPU in float32, where that is twice as fast.

        With one thread it does so only for dilated ones. Dilation changes nothing else for a 1 x 1 kernel.
        """
        if self.is_cuda or self.dtype != torch.float32:
            return
        for module in network.modules():
            if isinstance(module, nn.Conv2d) and module.kernel_size == (1, 1):
                module.dilation = (2, 2)

    def put[Tensors](self, tensors: Tensors) -> Tensors:
        """Copy a tensor, or tuples and lists of tensors, to the device without waiting for it."""
        return tree_map_only(Tensor, self._put_tensor, tensors)

    def _put_tensor(self, tensor: Tensor) -> Tensor:
        if self.is_cuda and not tensor.is_cuda:  # Only a copy from pinned memory runs in the background.
            tensor = tensor.pin_memory()
        return tensor.to(self.where, non_blocking=True)

    def images(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) pixels as the networks take them: (B, 3, H, W), on the device."""
        return self.put(pixels).permute(0, 3, 1, 2)

    def default_workers(self) -> int:
        """Loader processes. A GPU gets the cores that this job may use, less the trainer's own."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        spare_cores = max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1, 0)
        return min(spare_cores, MAX_DEFAULT_WORKERS) if self.is_cuda else 0


def pick_device(name: str = AUTO, fp32: bool = False) -> Device:
    """CUDA if there is one, in the 16-bit type that the hardware computes natively, if any."""
    if name == AUTO:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        native_bf16 = torch.cpu._is_avx512_bf16_supported()
        return Device(torch.device(name), torch.bfloat16 if native_bf16 and not fp32 else torch.float32)
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda" and gpus:  # Under torchrun, each process takes the GPU of its own number.
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    if name not in gpus:
        raise GtbuildError(f"There is no device {name!r} here. Choose from: {', '.join(['cpu', *gpus])}.")
    has_bf16 = torch.cuda.get_device_capability(name)[0] >= _FIRST_CUDA_WITH_BF16
    half = torch.bfloat16 if has_bf16 else torch.float16
    return Device(torch.device(name), torch.float32 if fp32 else half)


def keep_freed_memory() -> None:
    """Make glibc reuse freed tensors. Faulting their pages in anew costs a tenth of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        for option in _GLIBC_OPTIONS.values():
            ctypes.CDLL(None).mallopt(option, 1 << 30)
