"""Run a CuPy port beside its original, and require that nobody could tell them apart."""

import contextlib
import copy
import enum
import importlib
import io
import itertools
import os
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import scipy.sparse

from ports.bundle import standalone
from ports.facts import Call, RegionFacts, Value
from ports.libraries.arrays import generate
from ports.source.liveness import names_bound
from ports.source.regions import span_region
from tests.support.porting import facts_for, load_module, project_at, scope_of
from workbench.guest.facts import describe_scope

_folder = tempfile.TemporaryDirectory()
_numbers = itertools.count()


def load_source(source):
    path = Path(_folder.name) / f"port{next(_numbers)}.py"
    path.write_text(source, encoding="utf-8")
    return load_module(path)


def load_runtime(module, *names):
    """Those names of a runtime module, bound to whichever CuPy can be imported now."""
    return load_source(standalone(f"from ports.runtime.{module} import {', '.join(names)}\n"))


class Switch:
    """In the place of a patch's. It keeps what the port tells it."""

    def __init__(self, namespace):
        self.namespace, self.parts, self.reasons = namespace, [], []

    @property
    def has_run(self):
        return bool(self.parts)

    def allows(self, *_):
        return True

    def ran(self, part):
        self.parts.append(part)

    def fell_back(self, part, reason):
        self.reasons.append(f"{part}: {reason}")


def load_port(port):
    """With the stale side poisoned, and the smallest of arrays on the GPU."""
    module = load_source(standalone(port.body))
    module.FEWEST_ELEMENTS = 0
    return module


def call_port(port, module, switch, scope):
    with mock.patch.dict(os.environ, GPUBENCH_POISON="1"):
        given = [switch] * bool(port.parts) + [scope[name] for name in port.arguments]
        return getattr(module, port.entry)(*given)


class Ported:
    def __init__(self, function, *calls, generator=generate):
        self.function = function
        self.port = generator(*facts_for(function, *calls))
        self.module = load_port(self.port)
        self.Fallback = self.module.Fallback

    def __call__(self, *args):
        self.switch = Switch(self.function.__globals__)
        return call_port(self.port, self.module, self.switch, scope_of(self.function, *args))

    def agrees_on(self, *args, rtol=1e-9, on_gpu=True):
        """With `on_gpu`, CuPy has to take every operation that it is offered."""
        theirs, ours = (outcome_of(run, copy.deepcopy(args)) for run in (self.function, self))
        assert_same(ours, theirs, rtol)
        if on_gpu and self.port.parts:
            assert self.switch.has_run and not self.switch.reasons, self.switch.reasons


@contextlib.contextmanager
def room_for(size):
    """Cap the pool of whichever CuPy can be imported now."""
    pool = importlib.import_module("cupy").get_default_memory_pool()
    pool.free_all_blocks()  # the limit does not apply to blocks that the pool already holds
    pool.set_limit(pool.used_bytes() + size)
    try:
        yield
    finally:
        pool.set_limit(0)


def program(folder, source):
    return load_module(folder / f"app{next(_numbers)}.py", source)


def span_agrees(path, line, rtol=1e-9, argv=()):
    """The port of the module-level statement at `line`, once it has agreed with the original."""
    project = project_at(path.parent)
    source = project[path.name]
    (statement,) = [node for node in source.tree.body if node.lineno == line]
    region = span_region(source, statement)

    bound = names_bound(statement)

    def run(first, last, namespace):
        text = "\n" * (first - 1) + "\n".join(source.lines[first - 1 : last])
        exec(compile(text, str(path), "exec"), namespace)

    def before():
        module = sys.modules[path.stem] = types.ModuleType(path.stem)
        module.__file__ = str(path)
        run(1, line - 1, vars(module))
        return vars(module)

    def variables(namespace):
        kept = (np.ndarray, float, list)
        return {
            name: value
            for name, value in namespace.items()
            if (name in region.inputs or isinstance(value, kept)) and name not in bound
        }

    theirs = before()
    scope = {name: value for name, value in theirs.items() if not name.startswith("__")}
    call = Call(msgspec.convert(describe_scope(scope, str(path.parent)), dict[str, Value]))
    port = generate(project, RegionFacts(region, (call,)))

    def original():
        run(line, region.last_line, theirs)
        return tuple(theirs[name] for name in region.outputs), variables(theirs)

    expected = outcome_of(original, ())
    ours, module = before(), load_port(port)
    switch = Switch(ours)
    actual = outcome_of(lambda: (call_port(port, module, switch, ours), variables(ours)), ())
    assert_same(actual, expected, rtol)
    assert switch.has_run and not switch.reasons, switch.reasons
    return port


def outcome_of(run, args):
    np.random.seed(5)
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        result = run(*args)
    arrays = list(_arrays([args, result]))
    sharing = [(a is b, np.shares_memory(a, b)) for a, b in itertools.combinations(arrays[:12], 2)]
    return {
        "result": result,
        "args": args,
        "printed": printed.getvalue(),
        "sharing": sharing,
        "next draw": np.random.random(),
    }


def _arrays(value):
    if isinstance(value, np.ndarray):
        yield value
    for item in _contents(value).values():
        yield from _arrays(item)


def _contents(value):
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, enum.Enum) or (callable(value) and hasattr(value, "__name__")):
        return {}
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def assert_same(ours, theirs, rtol, where="outcome"):
    assert type(ours).__qualname__ == type(theirs).__qualname__, (where, type(ours), type(theirs))
    if scipy.sparse.issparse(theirs):
        ours, theirs = ours.toarray(), theirs.toarray()
    if isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        assert not theirs.flags.forc or ours.flags.fnc == theirs.flags.fnc, f"{where}: order"
    if isinstance(theirs, np.ndarray | np.number | float | complex):
        if np.asarray(theirs).dtype.kind in "fc":
            rtol = max(rtol, 1000 * np.finfo(np.asarray(theirs).dtype).eps)
            scale = np.abs(np.asarray(theirs)[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol, rtol * scale, err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=where)
    elif contents := _contents(theirs):
        assert list(_contents(ours)) == list(contents), where
        for key, item in contents.items():
            assert_same(_contents(ours)[key], item, rtol, f"{where}[{key!r}]")
    elif not callable(theirs):
        assert ours == theirs, where
