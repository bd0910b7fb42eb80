"""NumPy and PyTorch tensors to and from the library's. Here bf16 is held as its bits, in int16."""

import ctypes
import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError, KernelWarning
from ._library import MAX_RANK, TYPES, Handle, RawTensor

Array = NDArray[Any]

STORAGE = {"f32": "float32", "f16": "float16", "bf16": "int16", "i32": "int32", "i8": "int8"}


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _view(name: str, value: Any) -> tuple[Array, bool]:
    """The value's own memory as an array, and whether that holds the bits of bf16."""
    if is_torch(value):
        torch = sys.modules["torch"]
        if value.device.type != "cpu":
            raise InputError(f"'{name}' is on the device {value.device}, not the CPU")
        is_bf16 = value.dtype == torch.bfloat16
        plain = value.detach().resolve_conj().resolve_neg()
        return (plain.view(torch.int16) if is_bf16 else plain).numpy(), is_bf16
    array = np.asarray(value)
    is_bf16 = array.dtype.name == "bfloat16"
    return (array.view(np.int16) if is_bf16 else array), is_bf16


def _widen_bf16(bits: Array) -> Array:
    return (bits.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def _round_to_bf16(values: Array) -> Array:
    single = values.astype(np.float32)
    bits = single.view(np.uint32)
    # What narrowing to f32 has rounded onto a tie is not a tie.
    lost = np.sign(np.abs(values) - np.abs(single), where=np.isfinite(single), out=values * 0)
    up = np.where(lost == 0, (bits >> 16) & 1, lost > 0)
    rounded = np.where(np.isnan(single), 0x7FC0, (bits + 0x7FFF + up) >> 16)
    return rounded.astype(np.uint16).view(np.int16)


def _convert(name: str, array: Array, is_bf16: bool, element: str) -> Array:
    found = "bfloat16" if is_bf16 else array.dtype.name
    values = _widen_bf16(array) if is_bf16 else array
    wants_integers = element.startswith("i")
    if values.dtype.kind not in ("iub" if wants_integers else "f"):
        wanted = "integers" if wants_integers else "floats"
        raise InputError(f"expected {wanted} for '{name}', which is {element}, found {found}")
    with np.errstate(over="ignore", invalid="ignore"):
        converted = _round_to_bf16(values) if element == "bf16" else values.astype(STORAGE[element])
    if wants_integers and not np.array_equal(converted, values):
        raise InputError(f"'{name}' has values that do not fit {element}")
    if (found, element) != ("float32", "bf16"):
        warnings.warn(f"converting {found} to {element} for '{name}'", KernelWarning, stacklevel=5)
    return converted


def _is_broadcast(array: Array) -> bool:
    axes = zip(array.strides, array.shape, strict=True)
    return array.size > 0 and any(stride == 0 and length > 1 for stride, length in axes)


class Argument:
    """A caller's tensor, dense and of the kernel's type: itself if it already is, else a copy."""

    def __init__(self, name: str, value: object, element: str, written: bool) -> None:
        self._original, is_bf16 = _view(name, value)
        self._written = written
        array = self._original
        if array.ndim > MAX_RANK:
            raise InputError(f"'{name}' has {array.ndim} axes, and a tensor at most {MAX_RANK}")
        if written and not (
            (isinstance(value, np.ndarray) or is_torch(value)) and array.flags.writeable
        ):
            raise InputError(f"the kernel writes '{name}', so it must be a writable array")
        if written and _is_broadcast(array):
            raise InputError(f"the kernel writes '{name}', so its elements must not share memory")
        if is_bf16 != (element == "bf16") or array.dtype.name != STORAGE[element]:
            if written:
                raise InputError(f"the kernel writes '{name}', so its type must be {element}")
            array = _convert(name, array, is_bf16, element)
        self._dense = np.require(array, STORAGE[element], ["C_CONTIGUOUS", "ALIGNED"])
        shape = (ctypes.c_int64 * MAX_RANK)(*array.shape)
        self.raw = RawTensor(TYPES.index(element), array.ndim, shape, self._dense.ctypes.data)

    def write_back(self) -> None:
        if self._written and self._dense.ctypes.data != self._original.ctypes.data:
            self._original[...] = self._dense


class _LaunchMemory:
    """Shows NumPy an output that a launch allocated, and keeps the launch alive."""

    def __init__(self, launch: Handle, raw: RawTensor) -> None:
        self.launch = launch
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(raw.shape[: raw.rank]),
            "typestr": np.dtype(STORAGE[TYPES[raw.type]]).str,
            "data": (raw.data, False),
        }


def wrap_output(launch: Handle, raw: RawTensor, as_torch: bool) -> Any:
    array = np.asarray(_LaunchMemory(launch, raw))
    is_bf16 = TYPES[raw.type] == "bf16"
    if as_torch:
        torch = sys.modules["torch"]
        tensor = torch.from_numpy(array)
        return tensor.view(torch.bfloat16) if is_bf16 else tensor
    if not is_bf16:
        return array
    try:
        import ml_dtypes
    except ImportError:
        return _widen_bf16(array)
    return array.view(ml_dtypes.bfloat16)
