"""What every view has. A view has as few public names as it can, since each hides a field."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from cunest.devices import copies, dlpack
from cunest.devices.arrays import DeviceArray, device_array
from cunest.errors import ArgumentError
from cunest.views import export, text
from cunest.views.index import Elements
from cunest.views.place import Place, has_only_identity, is_same_object, visiting


class View:
    """Part of a nest. It keeps the nest alive."""

    __slots__ = ("_cunest_place",)
    _cunest_place: Place

    def __init__(self, place: Place) -> None:
        object.__setattr__(self, "_cunest_place", place)

    def to_host(self) -> Any:
        """A deep copy of this part, independent of the nest."""
        with visiting(self._cunest_place) as visit:
            return visit.value()

    def __eq__(self, other: object) -> Any:
        """As the host's copies compare. Two views of one object are equal with no copy."""
        if other is None:
            return False
        if isinstance(other, View):
            places = self._cunest_place, other._cunest_place
            are_numbers = isinstance(self, Numbers) or isinstance(other, Numbers)
            if not are_numbers and is_same_object(*places):
                return True
            if any(map(has_only_identity, places)):
                return False
            other = other.to_host()
        return self.to_host() == other

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return ~equal if isinstance(equal, np.ndarray) else not equal

    def __repr__(self) -> str:
        return text.describe(self._cunest_place)

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a view cannot be pickled or copied; use its nest, or view.to_host()")


def refuse_no_copy(copy: bool | None) -> None:
    """For `__array__`."""
    if copy is False:
        raise ArgumentError("a view becomes a NumPy array only by a copy")


def python_items(array: NDArray[Any]) -> Iterable[Any]:
    """Python's own numbers. Times stay NumPy's, since `tolist` makes integers of some."""
    return array if array.dtype.kind in "mM" else array.tolist()


class Numbers(View):
    """An array that other libraries can share."""

    __slots__ = ("_pin",)

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    def _elements(self) -> Elements:
        """Where the numbers are now."""
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return self._elements().shape

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        refuse_no_copy(copy)
        return np.asarray(self[:], dtype)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        nest = self._cunest_place.origin.nest
        with nest.settled():
            array = self._pinned()
            return export.capsule(nest, array, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._cunest_place.origin.nest.device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        nest = self._cunest_place.origin.nest
        if self.__dlpack_device__()[0] != dlpack.CUDA:
            raise AttributeError("__cuda_array_interface__")
        with nest.settled():
            array = self._pinned()
        # This protocol has no owner. Its consumers keep the view, so the view keeps the memory.
        self._pin = array.owner
        return export.cuda_interface(array)

    def _pinned(self) -> DeviceArray:
        address, _, shape, strides = self._elements()
        pin = self._cunest_place.origin.nest.pin()
        return DeviceArray(address, shape, strides, self.dtype, False, pin)

    def _on_host(self, value: Any) -> Any:
        device = self._cunest_place.origin.nest.device
        if isinstance(value, View):
            return value.to_host()
        source = device_array(value, device, device.own_stream)
        return value if source is None else copies.to_host(device, source, device.own_stream)
