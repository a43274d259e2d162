"""An OpenCL device, through pyopencl."""

import functools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.tools as cl_tools

from ports.runtime.group_arrays import ArrayDevice, GroupArray
from ports.runtime.group_device import FoundDevice, KernelBuild
from ports.runtime.kernel_guards import require
from ports.runtime.kernel_opencl_source import (
    OPENCL_ADD_PIECES,
    OPENCL_BASICS,
    OPENCL_COMPLEX_TIMES,
    OPENCL_PACK,
    OPENCL_PRODUCT,
    OPENCL_TIMES,
)
from ports.runtime.transfer import (
    _COPY_THREADS,
    _PIECE_BYTES,
    _STAGED_FROM_BYTES,
    _copy_pool,
    _cut_into_pieces,
)

_CL_INTEGERS = ("char", "uchar", "short", "ushort", "int", "uint", "uint64", "int64")
_CL_REALS = {"float": ("complex64", "int"), "double": ("complex128", "long")}  # and their bits
_CL_BY_SIZE = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "ulong2"}
_CL_PACKED = {"in": None, "out": None, "bool": "V1", "complex64": "V8", "complex128": "V16"}
_CL_PRODUCTS = dict(float32="float", float64="double", complex64="float2", complex128="double2")  # noqa: C408
_CL_DEFINITION = r"^(?=INLINE |GENERIC |ON_[A-Z]+ |#|//|enum |typedef )"
_CL_KEPT_SHARE = 0.25  # of the device's memory, in freed arrays


def opencl_source(parts: Sequence[str]) -> str:
    """With the support code that the kernel calls, written out for each type that is named."""
    *support, kernel = parts
    called, kept = kernel, list[str]()
    for definition in reversed(re.split(_CL_DEFINITION, "".join(support), flags=re.MULTILINE)):
        function = re.match(r"[A-Z_]+ \w+ (?!complex_of)(\w+)\(", definition)
        if not function or re.search(rf"\b{function[1]}\(", called):
            kept.insert(0, definition)
            called += definition * bool(function)
    words = {*re.findall(r"\w+", called), "int64"}
    words |= {real for real, (whole, _) in _CL_REALS.items() if whole in words}
    if re.search(r"\b\d+(\.\d+(e[-+]?\d+)?|e[-+]?\d+)f\b", kernel):
        words.add("float")
    if re.search(r"\b\d+(\.\d+|e[-+]?\d+)\b", re.sub(r"//.*", "", kernel)):
        words.add("double")
    return "".join(text for each in kept for text in _written_out(each, words)) + kernel


def _written_out(definition: str, words: set[str]) -> Iterator[str]:
    mark, _, rest = definition.partition(" ")
    types = {
        "INLINE": ["int64"],
        "GENERIC": [*_CL_INTEGERS, *_CL_REALS],
        "ON_INTEGERS": [*_CL_INTEGERS],
        "ON_REALS": [*_CL_REALS],
        "ON_COMPLEX": [real for real, (whole, _) in _CL_REALS.items() if whole in words],
    }
    if mark not in types:
        yield definition
    for name in filter(words.__contains__, types.get(mark, ())):
        whole, bits = _CL_REALS.get(name, ("", ""))
        text = re.sub(r"\b(T|u?int64|double)\(", r"(\1)(", rest.replace("Z(", "complex_of_T("))
        text = re.sub(r"\bZ\b", whole, re.sub(r"(\b|(?<=_))T\b", name, text)).replace("BITS", bits)
        is_type = text.startswith("typedef")
        yield text if is_type else f"static inline __attribute__((overloadable)) {text}"


class OpenClDevice(ArrayDevice):
    interface = "OpenCL"

    def find(self) -> list[FoundDevice]:
        try:
            platforms = cl.get_platforms()
        except cl.Error:  # no driver is registered
            return []
        found = []
        for device in (device for platform in platforms for device in platform.get_devices()):
            rank = not device.host_unified_memory, device.global_mem_size
            is_gpu = device.type & (cl.device_type.GPU | cl.device_type.CPU) == cl.device_type.GPU
            found.append(FoundDevice(device.name.strip(), is_gpu, rank, device))
        return found

    def connect(self, handle: Any) -> None:
        self._device, self._context = handle, cl.Context([handle])
        self._queue = cl.CommandQueue(self._context)
        self._pool = cl_tools.MemoryPool(cl_tools.ImmediateAllocator(self._queue))
        self._staging: list[Any] = []
        self.most_threads, self.compute_units = handle.max_work_group_size, handle.max_compute_units
        self.most_blocks = 2**21  # so that the count of all threads fits in 32 bits

    def build(self, build: KernelBuild) -> tuple[str, Callable[..., None]]:
        constants = [f"#define {name} {value}L" for name, value in build.constants]
        source = "\n".join([*build.macros(), *constants, opencl_source(build.parts)])
        has_doubles = self._device.double_fp_config or not re.search(r"\bdouble\b", source)
        require(has_doubles, f"{self.name} has no float64")
        rounds = self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(rounds)]
            (kernel,) = cl.Program(self._context, source).build(options).all_kernels()
        # Untold, pyopencl takes longer to find each number's type than to launch the kernel.
        kernel.set_scalar_arg_dtypes([_CL_PACKED.get(kind, kind) for kind in build.kinds.split()])

        def run(blocks: int, args: Sequence[Any]) -> Any:
            kernel.set_args(*args)
            threads = (blocks * build.threads,), (build.threads,)
            return cl.enqueue_nd_range_kernel(self._queue, kernel, *threads)

        return kernel.function_name, run

    def enqueue(self, name: str, kernel: Any, blocks: int, args: Sequence[Any]) -> None:
        """A queue that times its kernels is slower, so it is used only for the log."""
        if self.log is None:
            return kernel(blocks, args)
        self.finish()
        plain, self._queue = self._queue, self._timing_queue
        try:
            (event := kernel(blocks, args)).wait()
        finally:
            self._queue = plain
        self.log.append(("kernel", name, 0, (event.profile.end - event.profile.start) / 1e9))

    @functools.cached_property
    def _timing_queue(self) -> Any:
        timed = cl.command_queue_properties.PROFILING_ENABLE
        return cl.CommandQueue(self._context, properties=timed)

    def finish(self) -> None:
        self._queue.finish()

    def allocate(self, size: int, dtype: Any) -> Any:
        pool = self._pool
        if pool.managed_bytes - pool.active_bytes > _CL_KEPT_SHARE * self._device.global_mem_size:
            pool.free_held()
        return pool.allocate(size)

    def fill(self, buffer: Any, offset: int, size: int, number: Any) -> None:
        cl.enqueue_fill_buffer(self._queue, buffer, np.array(number), offset, size)

    def send(self, source: Any, buffer: Any) -> None:
        if source.nbytes < _STAGED_FROM_BYTES:
            cl.enqueue_copy(self._queue, buffer, np.asarray(source, order="C"))
            return

        def move(part: Any, staged: Any, offset: int) -> None:
            np.copyto(staged, part)
            cl.enqueue_copy(
                self._queue, buffer, staged, dst_offset=offset, is_blocking=False
            ).wait()

        self._in_pieces(move, source, 0)

    def fetch(self, target: Any, buffer: Any, offset: int) -> None:
        def move(part: Any, staged: Any, offset: int, waits: bool = False) -> None:
            cl.enqueue_copy(
                self._queue, staged, buffer, src_offset=offset, is_blocking=waits
            ).wait()
            if staged is not part:
                np.copyto(part, staged)

        if target.nbytes >= _STAGED_FROM_BYTES:
            self._in_pieces(move, target, offset)
        else:
            staged = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
            move(target, staged, offset, waits=True)

    def _in_pieces(self, move: Callable[[Any, Any, int], None], host: Any, offset: int) -> None:
        """Several threads each pass pieces through pinned memory, as for CUDA."""
        pieces = iter(list(_cut_into_pieces(host, offset, host.dtype)))
        threads = min(_COPY_THREADS, -(-host.nbytes // _PIECE_BYTES))

        def move_pieces(room: Any) -> None:
            for part, at, dtype in pieces:
                move(part, np.ndarray(part.shape, dtype, room), at)

        with self._lock:
            self._staging += [self._pinned() for _ in range(threads - len(self._staging))]
            list(_copy_pool.map(move_pieces, self._staging[:threads]))

    def _pinned(self) -> Any:
        buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, _PIECE_BYTES)
        both = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self._queue, buffer, both, 0, _PIECE_BYTES, np.uint8)[0]

    def _launch_own(
        self, source: str, element: str, width: int, shape: str, *args: GroupArray | int
    ) -> None:
        """Of the arrays, which may be views, the first is written."""
        given = [GroupArray(arg.block) if isinstance(arg, GroupArray) else arg for arg in args]
        kinds = ["in" if isinstance(arg, GroupArray) else "int64" for arg in args[1:]]
        parts = OPENCL_BASICS, source.replace("ELEMENT", element)
        self.launch(parts, width, given, " ".join(["out", *kinds]), 256, shape)

    def packed(self, view: GroupArray) -> Any:
        result, axes = self.empty(view.shape, view.dtype), range(view.ndim)
        steps = [f"place += rest % length{at} * step{at}, rest /= length{at};" for at in axes]
        source = OPENCL_PACK.replace("STEPS", " ".join(reversed(steps)))
        source = source.replace("AXES", "".join(f", long length{n}, long step{n}" for n in axes))
        start, *strides = _element_strides(view)
        numbers = [number for pair in zip(view.shape, strides, strict=True) for number in pair]
        element, count = _CL_BY_SIZE[view.dtype.itemsize], view.layout.size
        self._launch_own(source, element, count, "threads", result, view, count, start, *numbers)
        return result

    def multiply(self, left: GroupArray, right: GroupArray) -> Any:
        """Matrices, and stacks of them. Long sums with few results are cut into pieces."""
        element = _CL_PRODUCTS.get(left.dtype.name) if left.dtype == right.dtype else None
        is_plain = element and left.layout.size and right.layout.size and self.most_threads >= 256
        if not (element and is_plain and {left.ndim, right.ndim} <= {2, 3}):
            return super().multiply(left, right)
        (*_, rows, terms), columns = left.shape, right.shape[-1]
        require(terms == right.shape[-2], "the shapes of a matrix product do not fit")
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        result, count = self.empty((*stack, rows, columns), left.dtype), math.prod(stack)
        tiles = count * -(-rows // 64) * -(-columns // 64)
        if tiles > self.most_blocks:
            return super().multiply(left, right)
        pieces = max(1, min(2 * self.compute_units // tiles, terms // 256))
        sums = self.empty((pieces, *result.shape), left.dtype) if pieces > 1 else result
        numbers = [count, rows, terms, columns, pieces]
        for side in (left, right):
            numbers += _element_strides(side if side.ndim == 3 else side[None])
        times = OPENCL_COMPLEX_TIMES if left.dtype.kind == "c" else OPENCL_TIMES
        self._launch_own(
            times + OPENCL_PRODUCT, element, tiles * pieces, "blocks", sums, left, right, *numbers
        )
        if pieces > 1:
            size = result.layout.size
            self._launch_own(
                OPENCL_ADD_PIECES, element, size, "threads", result, sums, size, pieces
            )
        return result


def _element_strides(view: GroupArray) -> list[int]:
    """Where it starts, and then its strides, which are zero for an axis of one element."""
    strides = (step * (n > 1) for n, step in zip(view.shape, view.layout.strides, strict=True))
    return [size // view.dtype.itemsize for size in (view.offset, *strides)]


ocl = OpenClDevice()
