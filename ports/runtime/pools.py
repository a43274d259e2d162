"""A pool's jobs, run one after another on the one GPU, in place of its workers."""

import copy
import functools
from collections.abc import Iterable, Iterator
from typing import Any


def pool_on_gpu(host: Any, make: Any, *args: Any, **options: Any) -> Any:
    """For `multiprocessing.Pool`, the executors and `joblib.Parallel`."""
    if args[1:] or "initializer" in options:
        return host.on_host(make, args, options, changes=True)
    return _SerialPool(host, is_executor=make.__name__.endswith("Executor"))


class _SerialPool:
    """A job has its own copy of its arguments, as in a worker process."""

    def __init__(self, host: Any, is_executor: bool) -> None:
        self._host, self._is_executor = host, is_executor

    def _job(self, function: Any, args: Iterable[Any], options: Any = ()) -> Any:
        host = self._host
        args, options = host.on_host(copy.deepcopy, [([*args], dict(options))], {})
        result = host.value(host.call(function, args, options))
        host.uses_anything()
        return result

    def map(self, function: Any, *iterables: Any, **_: Any) -> Any:
        results = list(self.imap(function, *iterables))
        return iter(results) if self._is_executor else results

    def imap(self, function: Any, *iterables: Any, **_: Any) -> Iterator[Any]:
        rows = zip(*(iterables if self._is_executor else iterables[:1]), strict=False)
        return iter([self._job(function, args) for args in list(rows)])

    imap_unordered = imap

    def starmap(self, function: Any, rows: Any, chunksize: Any = None) -> list[Any]:
        return [self._job(function, args) for args in list(rows)]

    def __call__(self, jobs: Iterable[Any]) -> list[Any]:
        return [self._job(*job) for job in list(jobs)]

    def __enter__(self) -> "_SerialPool":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    close = join = shutdown = functools.partialmethod(__exit__)
