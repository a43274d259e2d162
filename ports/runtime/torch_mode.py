"""Run PyTorch code that was written for the CPU on a GPU, with the CPU's random numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

TENSOR_FACTORIES = {
    "arange", "as_tensor", "empty", "eye", "full", "linspace", "logspace", "ones", "tensor",
    "zeros",
}  # fmt: skip
RANDOM_DRAWS = {
    "alpha_dropout", "bernoulli", "bernoulli_", "dropout1d", "dropout2d", "dropout3d",
    "exponential_", "gumbel_softmax", "kaiming_uniform_", "multinomial", "normal", "normal_",
    "poisson", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "random_",
    "randperm", "uniform_",
}  # fmt: skip
HOST_READS = {"numpy", "__array__", "__repr__"}


class OnDevice(torch.overrides.TorchFunctionMode):
    """New tensors are made on the device, and a CPU tensor goes up when it meets one from there."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling() or torch.utils.data.get_worker_info():
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name == "cpu":
            return args[0]  # as it is where everything is on the CPU
        if name in HOST_READS:
            return _call_on("cpu", func, args, kwargs)
        if name in RANDOM_DRAWS:
            return self._drawn_on_host(func, args, kwargs)
        if name == "dropout" and kwargs.get("training") and not kwargs.get("inplace"):
            mask = func(torch.ones_like(args[0], device="cpu"), *args[1:], **kwargs)
            return args[0] * mask.to(args[0].device)
        if name in TENSOR_FACTORIES or "device" in kwargs:
            kwargs = {**kwargs, "device": self._device}
        if name == "to":
            args = [self._device if isinstance(a, (str, torch.device)) else a for a in args]
            return func(*args, **kwargs)
        if len({tensor.is_cpu for tensor in _tensors_among(args, kwargs)}) < 2:
            return func(*args, **kwargs)
        target = _changed_in_place(name, args, kwargs)
        return _call_on(self._device if target is None else target.device, func, args, kwargs)

    def _drawn_on_host(self, func: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
        target = _changed_in_place(func.__name__, args, kwargs)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": "cpu"}
        drawn = _call_on("cpu", func, args, kwargs)
        if target is None:
            return drawn.to(self._device)
        target.detach().copy_(drawn.detach())
        return target


def _tensors_among(args: Sequence[Any], kwargs: Any) -> list[Any]:
    given = (*args, *kwargs.values())
    items = (item for one in given for item in (one if type(one) in (list, tuple) else (one,)))
    return [item for item in items if isinstance(item, torch.Tensor)]


def _changed_in_place(name: str, args: Sequence[Any], kwargs: Any) -> Any:
    is_augmented = name.startswith("__i") and name not in ("__index__", "__int__", "__invert__")
    if is_augmented or name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
        return _tensors_among(args, kwargs)[0]
    return kwargs.get("out")


def _call_on(device: Any, func: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
    keywords = {name: moved_to(device, value) for name, value in kwargs.items()}
    return func(*moved_to(device, list(args)), **keywords)


def moved_to(device: Any, value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(moved_to(device, item) for item in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value
