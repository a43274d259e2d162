"""Launches kernels on another vendor's GPU, whatever library reaches it."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ports.runtime.fallback import Fallback

DEVICE_VARIABLE = "GPUBENCH_DEVICE"
_WAVEFRONT = 64  # the fewest threads in a block
_WAITING_BLOCKS = 8  # on each compute unit, if every block has sums of its own to hand in
opened_devices: list[Any] = []  # where a check looks for what the port did


class FoundDevice(NamedTuple):
    name: str
    is_gpu: bool
    rank: Any  # the highest is taken
    handle: Any


class KernelBuild(NamedTuple):
    parts: tuple[str, ...]  # of its source, of which the kernel itself is the last
    kinds: str  # for each argument: "in" or "out" for an array, or a number's dtype
    threads: int
    sizes: tuple[tuple[str, int], ...]
    constants: tuple[tuple[str, int], ...]

    def macros(self) -> list[str]:
        known = ", ".join(f"{name} = {value}" for name, value in self.sizes)
        defined = [("KNOWN_SIZES", known), ("THREADS", self.threads), ("BOUNDS", self.threads)]
        return [f"#define {name} {value}" for name, value in defined]


class GroupDevice:
    """It is opened at its first use. A subclass gives the methods that raise here."""

    interface = ""
    most_threads, most_blocks, compute_units = 1024, 2**31 - 1, 64
    most_exact_builds = 3  # of one kernel; yet other sizes share a general build

    def __init__(self) -> None:
        self.name, self.is_gpu = "", True
        # While this is a list, each copy and kernel adds (kind, name, bytes, seconds) to it.
        self.log: list[tuple[str, str, int, float]] | None = None
        self._lock, self._pid = threading.RLock(), 0
        self._kernels: dict[KernelBuild, tuple[str, Callable[..., None]]] = {}
        self._exact: dict[str, set[Any]] = {}

    def find(self) -> list[FoundDevice]:
        raise NotImplementedError

    def connect(self, handle: Any) -> None:
        raise NotImplementedError

    def build(self, build: KernelBuild) -> tuple[str, Callable[..., None]]:
        """The kernel's name, and a function of its count of blocks and its arguments."""
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError

    def open(self) -> None:
        """A CPU that the library offers as a device is taken only by request."""
        with self._lock:
            if self._pid == os.getpid():
                return
            if self._pid:
                raise Fallback(f"{self.interface} does not work in a forked process")
            wanted = os.environ.get(DEVICE_VARIABLE, "").lower()
            named = [
                device
                for device in self.find()
                if (wanted in device.name.lower() if wanted else device.is_gpu)
                or (wanted == "cpu" and not device.is_gpu)
            ]
            if not named:
                what = f"device that {DEVICE_VARIABLE} names" if wanted else "GPU"
                raise Fallback(f"{self.interface} finds no {what}")
            chosen = max(named, key=lambda device: (device.is_gpu, device.rank))
            self.connect(chosen.handle)
            self.name, self.is_gpu, self._pid = chosen.name, chosen.is_gpu, os.getpid()
            opened_devices.append(self)

    @contextlib.contextmanager
    def logged(self, kind: str, name: str = "", size: int = 0) -> Iterator[None]:
        if self.log is None:
            yield
            return
        self.finish()
        began = time.perf_counter()
        yield
        self.finish()
        self.log.append((kind, name, size, time.perf_counter() - began))

    def launch(
        self,
        parts: tuple[str, ...],
        width: int,
        args: Sequence[Any],
        kinds: str,
        block: int,
        shape: str,
        waits: bool = False,
        sizes: Sequence[str] = (),
        **constants: int,
    ) -> None:
        """Run the kernel in the last of `parts`, of which `width` iterations can run at once.

        `shape`: they go to "threads", to whole "blocks", or to the threads of "one block".
        `sizes` names its last arguments. Told their values, the compiler needs no divisions.
        """
        with self._lock:
            self.open()
            blocks, threads = self._shape(max(int(width), 1), block, shape, waits)
            known = tuple(zip(sizes, args[len(args) - len(sizes) :], strict=True))
            exact = self._exact.setdefault(parts[-1], set())
            if len(exact) < self.most_exact_builds:
                exact.add(known)
            known = known if known in exact else ()
            build = KernelBuild(parts, kinds, threads, known, (*constants.items(),))
            if build not in self._kernels:
                self._kernels[build] = self.build(build)
            self.enqueue(*self._kernels[build], blocks, self.arguments(args, kinds))

    def _shape(self, width: int, block: int, shape: str, waits: bool) -> tuple[int, int]:
        """Each size of block is another build, so there are few."""
        threads = min(block, 1 << self.most_threads.bit_length() - 1)
        if shape == "one block":
            return 1, min(threads, next((n for n in (_WAVEFRONT, 256) if width <= n), threads))
        if shape == "blocks":
            return min(width, self.most_blocks), threads
        threads = threads if width >= threads * self.compute_units else _WAVEFRONT
        most = _WAITING_BLOCKS * self.compute_units if waits else self.most_blocks
        return min(-(-width // threads), most), threads

    def arguments(self, args: Sequence[Any], kinds: str) -> Sequence[Any]:
        return args

    def enqueue(self, name: str, kernel: Any, blocks: int, args: Sequence[Any]) -> None:
        if self.log is None:
            return kernel(blocks, args)
        with self.logged("kernel", name):
            kernel(blocks, args)
