"""Run PyTorch code on the GPU, for a caller whose tensors stay where they are."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ports.runtime.fallback import Fallback

TORCH_DEVICE = "cuda"


def on_torch_device(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` on copies, and write its changes back only once it has succeeded."""
    originals = {id(tensor): tensor for tensor in _tensors_in(arguments, set())}
    home = next((tensor.device for tensor in originals.values()), torch.device("cpu"))
    copies = {key: _device_copy(tensor) for key, tensor in originals.items()}
    versions = {key: tensor._version for key, tensor in copies.items()}
    memo: dict[int, Any] = dict(copies)
    placed = [_placed(argument, memo) for argument in arguments]
    random_state = torch.get_rng_state()
    try:
        # cuDNN would otherwise round float32 to TF32.
        with torch.device(TORCH_DEVICE), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            result = function(*placed)
        if any(getattr(leaf, "grad_fn", None) for leaf in tree_leaves(result)):
            raise Fallback("gradients would not reach the caller's tensors: use torch.no_grad()")
    except RuntimeError as error:
        torch.set_rng_state(random_state)
        raise Fallback(f"PyTorch could not run it on the GPU: {error}") from error
    for key, original in originals.items():
        _write_back(original, copies[key], changed=copies[key]._version != versions[key])
    for argument, used in zip(arguments, placed, strict=True):
        _write_back_state(argument, used)
    sources = {id(copies[key]): original for key, original in originals.items()}
    return tree_map_only(
        torch.Tensor,
        lambda made: sources[id(made)] if id(made) in sources else made.to(home),
        result,
    )


@functools.cache
def torch_compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function)


def _tensors_in(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen or inspect.ismodule(value) or inspect.isroutine(value):
        return
    seen.add(id(value))
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item, seen)
    elif hasattr(value, "__dict__") and not inspect.isclass(value):
        yield from _tensors_in(vars(value), seen)


def _device_copy(tensor: Any) -> Any:
    if tensor.grad_fn is not None:
        raise Fallback("an input is part of the caller's autograd graph")
    moved = tensor.detach().to(TORCH_DEVICE, copy=True).requires_grad_(tensor.requires_grad)
    if isinstance(tensor, torch.nn.Parameter):
        moved = torch.nn.Parameter(moved, tensor.requires_grad)
    moved.grad = None if tensor.grad is None else tensor.grad.to(TORCH_DEVICE, copy=True)
    return moved


def _placed(argument: Any, memo: dict[int, Any]) -> Any:
    if isinstance(argument, torch.device):
        return torch.device(TORCH_DEVICE)
    holds_tensors = next(_tensors_in(argument, set()), None) is not None
    return copy.deepcopy(argument, memo) if holds_tensors else argument


def _write_back(original: Any, used: Any, changed: bool) -> None:
    if changed:
        original.detach().copy_(used.detach())
    original.grad = None if used.grad is None else used.grad.to(original.device)


def _write_back_state(original: Any, used: Any) -> None:
    if isinstance(original, torch.optim.Optimizer):
        for group, used_group in zip(original.param_groups, used.param_groups, strict=True):
            group.update({**used_group, "params": group["params"]})
            for ours, theirs in zip(group["params"], used_group["params"], strict=True):
                for name, value in used.state.get(theirs, {}).items():
                    _set_state(original.state[ours], name, value, ours.device)
    elif isinstance(original, torch.nn.Module):
        for ours, theirs in zip(original.modules(), used.modules(), strict=True):
            ours.training = theirs.training
        # Batch normalisation updates its statistics without marking them as changed.
        for ours, theirs in zip(original.buffers(), used.buffers(), strict=True):
            ours.copy_(theirs)


def _set_state(state: dict[str, Any], name: str, value: Any, device: Any) -> None:
    if not isinstance(value, torch.Tensor):
        state[name] = value
    elif isinstance(state.get(name), torch.Tensor):
        state[name].copy_(value)
    else:
        state[name] = value.to("cpu" if name == "step" else device)  # where PyTorch counts steps
