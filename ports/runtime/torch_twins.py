"""Put GPU twins in the place of a caller's tensors for one call, wherever they are held."""

import collections
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ports.runtime.fallback import Fallback

SPAN_ALIGNMENT = 256  # bytes, so that a twin is as well aligned as its original


class TensorHolders:
    """Swaps the tensors inside lists, dicts and objects, and can put those back as they were."""

    def __init__(self) -> None:
        self._contents: dict[int, tuple[Any, Any]] = {}

    def swapped(self, value: Any, swap: Callable[[Any], Any], seen: set[int]) -> Any:
        if isinstance(value, torch.Tensor):
            return swap(value)
        if isinstance(value, tuple):
            items = [self.swapped(item, swap, seen) for item in value]
            if all(new is old for new, old in zip(items, value, strict=True)):
                return value
            return getattr(value, "_make", type(value))(items)
        if id(value) in seen or _keeps_its_tensors(value):
            return value
        seen.add(id(value))
        if isinstance(value, (list, dict, collections.deque)):
            contents = list(value.items() if isinstance(value, dict) else value)
            self._contents.setdefault(id(value), (value, contents))
            _refill(value, [self.swapped(item, swap, seen) for item in contents])
        if hasattr(value, "__dict__"):
            self.swapped(vars(value), swap, seen)
        return value

    def restore(self) -> None:
        for holder, contents in self._contents.values():
            _refill(holder, contents)


def _keeps_its_tensors(value: Any) -> bool:
    """A loader's worker processes cannot use the GPU, so its batches go up one at a time."""
    is_code = inspect.ismodule(value) or inspect.isroutine(value) or inspect.isclass(value)
    return is_code or isinstance(value, torch.utils.data.DataLoader)


def _refill(holder: Any, contents: list[Any]) -> None:
    present = list(holder.items() if isinstance(holder, dict) else holder)
    if _identities(present, holder) != _identities(contents, holder):
        holder.clear()
        holder.update(dict(contents)) if isinstance(holder, dict) else holder.extend(contents)


def _identities(contents: list[Any], holder: Any) -> list[int]:
    is_dict = isinstance(holder, dict)
    return [id(part) for item in contents for part in (item if is_dict else (item,))]


class TensorTwins:
    """Tensors that share memory on the host share it on the device too."""

    def __init__(self, tensors: Iterable[Any], device: str) -> None:
        self._spans: list[tuple[Any, Any, Any]] = []  # the host's bytes, their copy, and a spare
        self._twins: dict[int, Any] = {}
        self._homes: dict[int, tuple[Any, Any]] = {}  # holds the twin, so its id is not reused
        self._originals = list(tensors)
        gradients = [tensor.grad for tensor in self._originals if _has_gradient(tensor)]
        sharing: dict[int, dict[int, Any]] = collections.defaultdict(dict)
        for tensor in (*self._originals, *gradients):
            _require_plain(tensor)
            sharing[tensor.untyped_storage().data_ptr()][id(tensor)] = tensor
        for group in sharing.values():
            self._upload(list(group.values()), device)
        for tensor in filter(_has_gradient, self._originals):
            self.twin(tensor).grad = self.twin(tensor.grad)

    def twin(self, tensor: Any) -> Any:
        return self._twins[id(tensor)]

    def at_home(self, tensor: Any) -> Any:
        """The original of a twin, or a host copy of a tensor that the call has made."""
        if tensor.grad_fn is not None:
            raise Fallback("gradients would not reach the caller's tensors: use torch.no_grad()")
        if id(tensor) not in self._homes:
            home = _like(tensor, tensor.detach().cpu())
            self._homes[id(tensor)] = (tensor, home)
            home.grad = self._gradient_at_home(tensor)
        return self._homes[id(tensor)][1]

    def write_back(self) -> None:
        """Bytes are compared because `weight.data -= step` does not mark `weight` as changed."""
        gradients = [self._gradient_at_home(self.twin(tensor)) for tensor in self._originals]
        for host, used, spare in self._spans:
            if not torch.equal(used, spare):
                host.copy_(used)
        storages = {used.untyped_storage().data_ptr() for _, used, _ in self._spans}
        for original, gradient in zip(self._originals, gradients, strict=True):
            twin = self.twin(original)
            if twin.untyped_storage().data_ptr() not in storages:  # as after `weight.data = new`
                original.data = twin.detach().cpu()
            original.requires_grad_(twin.requires_grad).grad = gradient

    def _gradient_at_home(self, tensor: Any) -> Any:
        return self.at_home(tensor.grad) if _has_gradient(tensor) else None

    def _upload(self, tensors: list[Any], device: str) -> None:
        starts, ends = zip(*map(_byte_range, tensors), strict=True)
        low = min(starts) // SPAN_ALIGNMENT * SPAN_ALIGNMENT
        host = torch.empty(0, dtype=torch.uint8).set_(tensors[0].untyped_storage())[low : max(ends)]
        used = host.to(device, copy=True)
        self._spans.append((host, used, used.clone()))
        for tensor, start in zip(tensors, starts, strict=True):
            place = ((start - low) // tensor.element_size(), tensor.shape, tensor.stride())
            view = used.new_empty(0, dtype=tensor.dtype).set_(used.untyped_storage(), *place)
            twin = self._twins[id(tensor)] = _like(tensor, view)
            self._homes[id(twin)] = (twin, tensor)


def _has_gradient(tensor: Any) -> bool:
    return tensor.is_leaf and tensor.grad is not None


def _require_plain(tensor: Any) -> None:
    if tensor.grad_fn is not None:
        raise Fallback("an input is part of the caller's autograd graph")
    is_dense = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_conj())
    if not is_dense or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise Fallback("an input is not a plain, dense tensor")


def _byte_range(tensor: Any) -> tuple[int, int]:
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    start, size = tensor.storage_offset(), tensor.element_size()
    return start * size, (start + (reach + 1 if tensor.numel() else 0)) * size


def _like(model: Any, data: Any) -> Any:
    if isinstance(model, torch.nn.Parameter):
        return torch.nn.Parameter(data, model.requires_grad)
    return data.requires_grad_(model.requires_grad)
