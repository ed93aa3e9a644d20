"""A second device for machines that have none. It computes on the CPU, and keeps CUDA's rules.

Its tensors are those whose storage is tagged. Mixing them with the host's is an error, and so is
`.numpy()`. Whatever would make the host wait for a GPU is listed in `syncs`.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

PRETEND = torch.device("cpu", 1)
READS_VALUES = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "is_nonzero"}
INDEXING = {"index", "index_put", "index_put_"}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def is_tagged(tensor):
    return getattr(tensor.untyped_storage(), "on_pretend_gpu", False)


def tagged(result, on_gpu=True):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_pretend_gpu = on_gpu
    return result


class PretendGpu(TorchDispatchMode):
    """Use it as `with PretendGpu() as gpu, gpu.python_calls:`."""

    def __init__(self):
        super().__init__()
        self.syncs = []
        self.in_gpu_call = False  # Tensors that such a call makes from nothing are on the GPU.
        self.python_calls = PythonCalls(self)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        inputs = tensors_in(args, kwargs)
        on_gpu = any(map(is_tagged, inputs)) if inputs else self.in_gpu_call
        on_host = [tensor for tensor in inputs if tensor.ndim and tensor.numel() and not is_tagged(tensor)]
        if on_gpu and on_host and name not in {"copy_", "set_", *INDEXING}:
            raise RuntimeError(f"{name} got tensors on two devices")
        masked = name == "index" and any(index.dtype == torch.bool for index in inputs[1:])
        if on_gpu and (on_host or masked or name in READS_VALUES):
            self.syncs.append(name)
        result = operator(*args, **(kwargs or {}))
        return tagged(result) if on_gpu and not operator._schema.is_mutable else result


class PythonCalls(TorchFunctionMode):
    """Transfers, `.device` and `.numpy()`, which never reach the dispatcher on a CPU."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        from_gpu = any(map(is_tagged, tensors_in(args, kwargs)))
        places = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.device | str)]
        to_gpu = PRETEND in places
        to_host = function is Tensor.cpu or (function is Tensor.to and "cpu" in places)
        if from_gpu and function == Tensor.device.__get__:
            return PRETEND
        if from_gpu and function in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert a GPU tensor to numpy")
        uploads = function in (torch.tensor, Tensor.new_tensor) or (function is Tensor.to and not from_gpu)
        non_blocking = kwargs.get("non_blocking", False)
        if (from_gpu and (to_host or function is Tensor.tolist)) or (
            uploads and (to_gpu or from_gpu) and not non_blocking
        ):
            self.gpu.syncs.append(function.__name__)
        self.gpu.in_gpu_call = from_gpu or to_gpu
        try:
            result = function(*args, **kwargs)
        finally:
            self.gpu.in_gpu_call = False
        if from_gpu and to_host:
            return tagged(result.clone(), on_gpu=False)
        if function is Tensor.to and to_gpu and not from_gpu:
            return tagged(result.clone())
        return (
            tagged(result)
            if to_gpu or (from_gpu and (uploads or function is Tensor.__deepcopy__))
            else result
        )
