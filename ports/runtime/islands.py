"""Runs an outlined region: the user's own statements, with compiled islands among them.

Host code is written inside a function that is never called, whose parameters are the variables
that the code shares with its surroundings. Its code object is taken from there, and is given the
program's own globals and closure, so `global`, `nonlocal` and `super()` mean what they did.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from ports.runtime.batches import Batches
from ports.runtime.fallback import Fallback
from ports.runtime.kernel_guards import require_separate


class IslandResult(NamedTuple):
    result: Any


class Unassigned:
    """For a variable that a loop never came to assign. Using it raises, as reading that would."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _raise(self, *_: object) -> Any:
        where = "where it is not associated with a value"
        raise UnboundLocalError(f"cannot access local variable {self._name!r} {where}")

    __getattr__ = __repr__ = __bool__ = __eq__ = __float__ = __index__ = __getitem__ = _raise


class HostCode:
    """One call of the region. It never raises `Fallback`, since host code cannot be undone.

    The `switch` has the program's globals as `namespace`. It is asked whether it `allows` each
    island and helper, which it does unless their source has changed, and is told of each outcome.
    """

    def __init__(self, switch: Any, holder: Any, helpers: Mapping[str, Any]) -> None:
        self._switch, self._holder, self._helpers = switch, holder, helpers

    def run(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        given = dict(zip(names, values, strict=True))
        cells = {name: CellType(value) for name, value in given.items()}
        region = self._bound(self._holder, self._switch.namespace, cells)
        return region(*values[: region.__code__.co_argcount])

    def globals_named(self, *names: str) -> tuple[Any, ...]:
        return tuple(map(self._switch.namespace.get, names))

    def locals_named(self, variables: Mapping[str, Any], *names: str) -> tuple[Any, ...]:
        return tuple(variables[name] if name in variables else Unassigned(name) for name in names)

    def batches(self, name: str, *details: Any, **options: Any) -> Batches:
        return Batches(functools.partial(self.island, name), *details, **options)

    def island(self, name: str, inputs: Any, /, **given: Any) -> IslandResult | None:
        """None if the original statements have to run, and then nothing has been changed.

        `inputs` is a lambda that names the variables, since some may have no value yet.
        """
        own, outer, local = given, inputs.__globals__, inputs.__code__.co_freevars
        for variable, cell in zip(local, inputs.__closure__ or ()):  # noqa: B905
            try:  # `suppress` would take as long as all the rest
                own[variable] = cell.cell_contents
            except ValueError:
                continue
        if not self._switch.allows(name, own, outer):
            return None
        entry = self._holder.__globals__[name]
        try:
            args = [own[n] if n in own or n in local else outer[n] for n in _parameters(entry)]
        except KeyError as unset:
            self._switch.fell_back(name, f"{unset} has no value")
            return None
        try:
            result = entry(*args)
        except Fallback as reason:
            self._switch.fell_back(name, str(reason))
            return None
        self._switch.ran(name)
        return IslandResult(result)

    def outlined(self, callee: Any) -> Any:
        """The copy of one of the user's functions that has islands in it, or else the function."""
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType:
            return callee
        code, cells = function.__code__, _cells_of(function)
        holder = self._helpers.get(getattr(code, "co_qualname", function.__qualname__))
        if holder is None or _host_code(holder).co_name != code.co_name:
            return callee
        shares_alike = set(_host_code(holder).co_freevars) - {_own_name(holder)} == cells.keys()
        is_own = code.co_filename == holder.__code__.co_filename  # host code has defined it
        if not (
            shares_alike
            and (is_own or self._switch.allows(holder.__name__, {"helper": function}, {}))
        ):
            return callee
        copy = self._bound(holder, function.__globals__, cells)
        copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return copy if function is callee else MethodType(copy, callee.__self__)

    def _bound(self, holder: Any, namespace: Any, cells: Mapping[str, CellType]) -> FunctionType:
        code, cells = _host_code(holder), {**cells, _own_name(holder): CellType(self)}
        return FunctionType(code, namespace, None, None, tuple(cells[n] for n in code.co_freevars))


@functools.cache
def _parameters(entry: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(entry).parameters)


def _cells_of(function: Any) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _own_name(holder: Any) -> str:
    """What the host code calls its `HostCode`."""
    return str(holder.__code__.co_varnames[0])


@functools.cache
def _host_code(holder: Any) -> CodeType:
    """A method is written inside its class, so that private names are mangled as they were."""
    code: CodeType = holder.__code__
    while True:
        code = next(each for each in code.co_consts if isinstance(each, CodeType))
        if code.co_flags & inspect.CO_OPTIMIZED:
            return code


def run_or_undo(
    function: Callable[..., Any],
    args: Sequence[Any],
    changed: Sequence[Any],
    rows: Callable[..., Sequence[tuple[Any, tuple[int, int]]]] | None = None,
) -> Any:
    """Whatever stops it, Ctrl-C too, the arrays are as they were. `rows` bounds what it writes."""
    require_separate(changed, args)
    known = rows(*args) if rows else ()
    parts = {id(array): array[max(start, 0) : max(stop, 0)] for array, (start, stop) in known}
    saved = [(part, part.copy()) for part in (parts.get(id(array), array) for array in changed)]
    try:
        return function(*args)
    except BaseException:
        for part, copy in saved:
            part[...] = copy
        raise
