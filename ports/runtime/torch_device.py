"""Run PyTorch code on the GPU, for a caller whose tensors stay where they are."""

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy
import torch

from ports.runtime.fallback import Fallback
from ports.runtime.rewind import rewinder
from ports.runtime.torch_mode import OnDevice, moved_to
from ports.runtime.torch_twins import TensorHolders, TensorTwins

TORCH_DEVICE = "cuda"


def on_torch_device(function: Callable[..., Any], *arguments: Any) -> Any:
    """The caller's tensors change only once the call has succeeded."""
    holders = TensorHolders()
    tensors: dict[int, Any] = {}
    holders.swapped(arguments, lambda tensor: tensors.setdefault(id(tensor), tensor), set())
    if any(tensor.is_cuda for tensor in tensors.values()):
        return function(*arguments)
    torch_state, rewinds = torch.get_rng_state(), [rewinder(numpy.random), rewinder(random)]
    try:
        twins = TensorTwins(tensors.values(), TORCH_DEVICE)
        result = _call_on_device(function, holders.swapped(arguments, twins.twin, set()))
        result, _ = holders.swapped((result, arguments), twins.at_home, set())
        twins.write_back()
    except BaseException as error:
        holders.restore()
        torch.set_rng_state(torch_state)
        for rewind in rewinds:
            rewind()
        if isinstance(error, Exception) and not isinstance(error, Fallback):
            raise Fallback(f"PyTorch could not run it on the GPU: {error}") from error
        raise
    return result


def _call_on_device(function: Callable[..., Any], arguments: Any) -> Any:
    drawn, cudnn = _draws_on_device(), torch.backends.cudnn
    # cuDNN would round float32 to TF32. `cudnn.flags` would reset the program's other settings too.
    allowed, cudnn.allow_tf32 = cudnn.allow_tf32, False
    try:
        with OnDevice(TORCH_DEVICE):
            result = function(*arguments)
    finally:
        cudnn.allow_tf32 = allowed
    if _draws_on_device() not in (0, drawn):  # 0: the code has only seeded it
        raise Fallback("it draws random numbers on the GPU, which are not the CPU's")
    return result


def _draws_on_device() -> int:
    if not torch.cuda.is_initialized():
        return 0
    return int(torch.cuda.default_generators[torch.cuda.current_device()].get_offset())


@functools.cache
def torch_compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(function)

    def call(*arguments: Any, **keywords: Any) -> Any:
        with torch.device(TORCH_DEVICE):
            return compiled(*map(_uploaded, arguments), **keywords)

    return call


def _uploaded(argument: Any) -> Any:
    """Such as a loader's batch. Lists are left alone, since the code may add to them."""
    return argument if isinstance(argument, list) else moved_to(TORCH_DEVICE, argument)
