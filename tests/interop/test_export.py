"""DLPack and the CUDA Array Interface in both directions, with the real libraries."""

import ctypes
import enum
import gc
import os
import weakref
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray
from support import ON_GPU, needs_cpu, needs_gpu, new_stream, run_isolated

import cunest as cn

# JAX would otherwise take most of the GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

SOURCE = """
__global__ void double_all(float* values) { values[threadIdx.x] *= 2; }
__global__ void add_up(float& sum, const float* values) { atomicAdd(&sum, values[threadIdx.x]); }
"""

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.fixture(scope="module")
def kernels():
    return cn.Module(SOURCE).kernels


@dataclass
class Image:
    id: int
    pixels: Annotated[NDArray[np.float32], cn.ndim(2)]


class OnlyInterface:
    """An array that does not offer DLPack."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class Managed(ctypes.Structure):
    """`DLManagedTensorVersioned`, member by member as dlpack.h declares it."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    @classmethod
    def of(cls, capsule):
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        tensor = cls.from_address(pointer(capsule, b"dltensor_versioned"))
        tensor.capsule = capsule
        return tensor


class Kind(enum.Enum):
    CPU = 1
    CUDA = 2


class Relabelled:
    """A producer of `array`, which starts `byte_offset` into its block and has no strides."""

    def __init__(self, array, byte_offset=0, **members):
        data = np.frombuffer(bytes(byte_offset) + array.tobytes() + bytes(-byte_offset % 8), "u1")
        self.view = cn.to_device(data.view(array.dtype)).root
        self.members = {
            "ndim": array.ndim,
            "shape": (ctypes.c_int64 * array.ndim)(*array.shape),
            "strides": None,
            "byte_offset": byte_offset,
        } | members

    def __dlpack__(self, **options):
        tensor = Managed.of(self.view.__dlpack__(**options))
        for name, value in self.members.items():
            setattr(tensor, name, value)
        return tensor.capsule

    def __dlpack_device__(self):
        kind, index = self.view.__dlpack_device__()
        return Kind(kind), index


class Torch:
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.take = self.torch.from_dlpack

    def make(self, array):
        return self.torch.tensor(array, device=cn.backend())

    def read(self, tensor):
        return tensor.cpu().numpy()

    def address(self, tensor):
        return tensor.data_ptr()


class TorchByInterface(Torch):
    def __init__(self):
        super().__init__()
        self.take = lambda view: self.torch.as_tensor(OnlyInterface(view), device="cuda")


class CuPy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.make, self.read, self.take = self.cupy.array, self.cupy.asnumpy, self.cupy.from_dlpack

    def address(self, array):
        return array.data.ptr


class CuPyByInterface(CuPy):
    def __init__(self):
        super().__init__()
        self.make = lambda array: OnlyInterface(self.cupy.array(array))
        self.take = self.cupy.asarray


class Jax:
    read = staticmethod(np.array)

    def __init__(self):
        jax = pytest.importorskip("jax")
        if (jax.default_backend() == "gpu") != ON_GPU:
            pytest.skip("JAX is on another kind of device")
        self.make, self.take = jax.numpy.array, jax.numpy.from_dlpack


class Numba:
    def __init__(self):
        cuda = pytest.importorskip("numba.cuda")
        if not cuda.is_available():
            pytest.skip("Numba does not see the GPU")
        self.make, self.take = cuda.to_device, cuda.as_cuda_array

    def read(self, array):
        return array.copy_to_host()

    def address(self, array):
        return array.__cuda_array_interface__["data"][0]


@pytest.fixture(
    params=[
        Torch,
        Jax,
        *(
            pytest.param(c, marks=needs_gpu)
            for c in (TorchByInterface, CuPy, CuPyByInterface, Numba)
        ),
    ]
)
def library(request):
    return request.param()


PIXELS = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4"])
def test_an_array_goes_in_and_comes_out(library, dtype):
    expected = PIXELS.astype(dtype)
    with cn.to_device(library.make(expected)) as nest:
        np.testing.assert_array_equal(nest.to_host(), expected, strict=True)
        np.testing.assert_array_equal(library.read(library.take(nest.root)), expected, strict=True)


def test_a_device_array_is_a_field_a_loan_and_an_argument(library, kernels):
    array = library.make(PIXELS)
    with (
        cn.to_device([Image(1, array), Image(2, cn.borrow(array))]) as nest,
        cn.zeros(cn.f32) as total,
    ):
        kernels.add_up[1, PIXELS.size](total, array)
        assert total.to_host() == PIXELS.sum()
        for image in nest.to_host():
            np.testing.assert_array_equal(image.pixels, PIXELS)


def test_an_export_shares_memory_with_the_nest(library, kernels):
    if isinstance(library, Jax):
        pytest.skip("JAX's arrays do not change")
    with cn.to_device(Image(1, PIXELS)) as nest:
        whole, row = library.take(nest.root.pixels), library.take(nest.root.pixels[2])
        assert library.address(row) == library.address(whole) + 32
        kernels.double_all[1, PIXELS.size](nest.root.pixels)
        nest.synchronize()
        np.testing.assert_array_equal(library.read(whole), 2 * PIXELS)


def test_an_empty_array_is_exported(library):
    with cn.zeros(NDArray[np.float32]) as nest:
        assert library.read(library.take(nest.root)).shape == (0,)


def test_an_export_postpones_the_release(library):
    before = cn.memory_in_use()
    with cn.to_device(PIXELS) as nest:
        exported = library.take(nest.root)
    with cn.to_device(-PIXELS):
        np.testing.assert_array_equal(library.read(exported), PIXELS)
    if not isinstance(library, Jax):  # it copies what it finds misaligned
        assert cn.memory_in_use() > before
    del exported
    gc.collect()
    assert cn.memory_in_use() == before


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_lets_go(max_version):
    before = cn.memory_in_use()
    capsule = cn.to_device(PIXELS).root.__dlpack__(max_version=max_version)
    assert cn.memory_in_use() > before
    del capsule
    assert cn.memory_in_use() == before


def test_a_loan_lasts_as_long_as_the_nest():
    library = Torch()
    array = PIXELS.copy()
    lender = cn.to_device(array)
    tensor = library.take(lender.root)
    watcher, before = weakref.ref(lender), cn.memory_in_use()
    with cn.to_device(cn.borrow(tensor)) as nest:
        tensor += 1
        del tensor, lender
        assert watcher() is None
        assert cn.memory_in_use() > before
        if ON_GPU:
            library.torch.cuda.synchronize()
        np.testing.assert_array_equal(nest.to_host(), PIXELS + 1)


def test_dlpack_copies_when_asked():
    torch = pytest.importorskip("torch")
    with cn.to_device(PIXELS) as nest:
        copy = torch.from_dlpack(nest.root.__dlpack__(copy=True))
        on_host = torch.from_dlpack(nest.root.__dlpack__(dl_device=(1, 0), copy=True))
        nest.root[0, 0] = 99
        with pytest.raises(BufferError, match="cannot be shared"):
            nest.root.__dlpack__(dl_device=(10, 0))
    assert (copy.device.type, on_host.device.type) == (cn.backend(), "cpu")
    assert copy.tolist() == on_host.tolist() == PIXELS.tolist()


needs_versions = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs NumPy's versioned capsules"
)


@needs_versions
@pytest.mark.parametrize(
    ("options", "copied"),
    [
        ({}, False),
        ({"copy": False}, False),
        ({"copy": True}, True),
        ({"dl_device": (Kind.CPU, 0)}, ON_GPU),
    ],
)
def test_a_capsule_says_whether_it_is_a_copy(options, copied):
    with cn.to_device(PIXELS) as nest:
        shared = Managed.of(nest.root.__dlpack__(max_version=(1, 0)))
        tensor = Managed.of(nest.root.__dlpack__(max_version=(1, 0), **options))
    assert (tensor.flags, tensor.data != shared.data) == (2 * copied, copied)
    assert tensor.device[0] == (2 if ON_GPU and "dl_device" not in options else 1)
    assert (tensor.code, tensor.bits, tensor.lanes, tensor.shape[:2]) == (2, 32, 1, [3, 4])


@needs_versions
@pytest.mark.parametrize("byte_offset", [0, 1, 8])
def test_a_tensor_may_start_at_any_byte_and_have_no_strides(byte_offset):
    offsets, pixels = (Relabelled(a, byte_offset) for a in (np.int64([0, 1, 3]), PIXELS))
    with cn.to_device(pixels) as nest, cn.from_offsets(offsets, pixels) as rows:
        np.testing.assert_array_equal(nest.to_host(), PIXELS, strict=True)
        assert rows.to_host() == [list(map(tuple, part)) for part in np.split(PIXELS, [1])]


@needs_versions
def test_borrowing_a_misaligned_tensor_gives_a_warning():
    with pytest.warns(RuntimeWarning, match="not aligned to 8 bytes"):
        nest = cn.to_device(cn.borrow(Relabelled(np.arange(3), byte_offset=1)), list[int])
    assert nest.to_host() == [0, 1, 2]


@needs_versions
def test_a_tensor_of_no_dimensions_is_a_number():
    half, many = Relabelled(np.array(0.5, np.float32)), Relabelled(np.array(300))
    with cn.to_device([half, many], list[float]) as nest, cn.to_device(half) as alone:
        assert (nest.to_host(), alone.to_host()) == ([0.5, 300], 0.5)
    with pytest.raises(cn.DataError, match=r"^\[0\]: 300 is out of range"):
        cn.to_device([many], list[cn.u8])


@needs_versions
@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"lanes": 4}, "no cunest type"),
        ({"code": 17, "bits": 4}, "no cunest type"),
        ({"version": (2, 0)}, "DLPack 2"),
        ({"flags": 1}, "read-only"),
    ],
)
def test_a_capsule_that_cannot_be_used_is_refused(kernels, members, message):
    with pytest.raises(cn.ArgumentError, match=message):
        kernels.double_all[1, 1](Relabelled(PIXELS, **members))


def test_an_array_goes_in_on_the_per_thread_stream(library):
    with cn.to_device(library.make(PIXELS), stream=2) as nest:
        np.testing.assert_array_equal(nest.to_host(), PIXELS)


def test_a_closed_nest_exports_nothing():
    with cn.to_device(PIXELS) as nest:
        view = nest.root
    with pytest.raises(cn.ClosedError):
        view.__dlpack__()


@needs_cpu
def test_numpy_shares_a_view_on_the_cpu():
    with cn.to_device(PIXELS) as nest:
        shared = np.from_dlpack(nest.root)
        nest.root[1, 1] = -1
        assert shared[1, 1] == -1
        assert not hasattr(nest.root, "__cuda_array_interface__")


def test_host_arrays_are_not_device_arrays(kernels):
    with pytest.raises(cn.ArgumentError, match="to_device"):
        kernels.double_all[1, 1](PIXELS)
    with pytest.raises(cn.ArgumentError, match="borrow takes a device array"):
        cn.borrow(PIXELS)


def test_tensors_that_cannot_be_shared_are_refused(kernels):
    torch = pytest.importorskip("torch")
    ones = torch.ones(1, device=cn.backend())
    with pytest.raises(cn.ArgumentError, match="bfloat16"):
        kernels.double_all[1, 1](ones.bfloat16())
    with pytest.raises(cn.ArgumentError, match="resolve_neg"):
        kernels.double_all[1, 1](torch.complex(ones, ones).conj().imag)
    with pytest.raises(cn.ArgumentError, match="detach"):
        kernels.double_all[1, 1](ones.requires_grad_())


@needs_gpu
def test_an_interface_that_cannot_be_used_is_refused(kernels):
    array = CuPy().make(PIXELS)
    for changes, message in [
        ({"mask": array}, "mask"),
        ({"typestr": ">f4"}, "no cunest type"),
        ({"data": (PIXELS.ctypes.data, False)}, "memory that CUDA knows"),
    ]:
        with pytest.raises(cn.ArgumentError, match=message):
            kernels.double_all[1, 1](OnlyInterface(array, **changes))


@needs_gpu
def test_an_interface_whose_stream_is_being_captured_is_refused():
    from driver import call, cu

    array, stream = CuPy().make(PIXELS), new_stream()
    captured = OnlyInterface(array, stream=stream)
    call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        with pytest.raises(cn.ArgumentError, match="captured"):
            cn.to_device(captured)
    finally:
        call(cu.cuGraphDestroy, call(cu.cuStreamEndCapture, stream))


def test_python_exits_cleanly_with_an_export_alive():
    pytest.importorskip("torch")
    code = """
    import cunest as cn, torch
    tensor = torch.from_dlpack(cn.to_device([1, 2]).root)
    print(tensor.sum().item())
    """
    assert run_isolated(code) == "3\n"
