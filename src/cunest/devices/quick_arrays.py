"""Reads CuPy's and PyTorch's arrays by their own attributes, several times faster than DLPack.

It serves only launches whose argument is like one that has just passed every check.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

Read: TypeAlias = Callable[[Any], tuple[int, int] | None]
"""Gives a contiguous array's address and its library's current stream, or None if it is unlike."""


def reader_like(model: Any, align: int, any_shape: bool) -> Read | None:
    for name, kind, make in (("cupy", "ndarray", _of_cupy), ("torch", "Tensor", _of_torch)):
        if type(model) is getattr(library := sys.modules.get(name), kind, None):
            return make(library, model, align, None if any_shape else model.shape)
    return None


def _of_cupy(cupy: Any, model: Any, align: int, shape: object) -> Read | None:
    dtype, index, current_stream = model.dtype, model.data.device_id, cupy.cuda.get_current_stream
    # The public `flags` makes an object each time.
    if not hasattr(model, "_c_contiguous"):
        return None

    def read(array: Any) -> tuple[int, int] | None:
        data = array.data
        address = data.ptr
        if array.dtype is not dtype or data.device_id != index or address % align:
            return None
        if not array._c_contiguous or (shape is not None and array.shape != shape):
            return None
        return address, current_stream(index).ptr

    return read


def _of_torch(torch: Any, model: Any, align: int, shape: object) -> Read | None:
    dtype, index, strided = model.dtype, model.get_device(), torch.strided
    # The public call makes an object each time, which costs as much as a launch.
    current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    if index < 0 or current_stream is None:
        return None

    def read(tensor: Any) -> tuple[int, int] | None:
        if tensor.dtype is not dtype or tensor.layout is not strided or not tensor.is_cuda:
            return None
        if tensor.get_device() != index or tensor.requires_grad or not tensor.is_contiguous():
            return None
        if tensor.is_neg() or tensor.is_conj() or (shape is not None and tensor.shape != shape):
            return None
        return None if (address := tensor.data_ptr()) % align else (address, current_stream(index))

    return read
