"""Give a generator what a capture would, without running a check."""

import importlib.util
import inspect
import sys
import textwrap
from pathlib import Path

import msgspec

from ports.facts import Call, Region, RegionFacts, Value
from ports.source.project import Project, last_line
from workbench.guest.facts import describe_scope, outer_values

CASES = Path(__file__).parent.parent / "cases"


def load_module(path, source=None):
    if source is not None:
        path.write_text(textwrap.dedent(source))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def project_at(folder):
    return Project(lambda file: (folder / file).read_text() if (folder / file).is_file() else None)


def scope_of(function, *args, **kwargs):
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return {**outer_values(inspect.unwrap(function)), **bound.arguments}


def _without_counts(described):
    items = {name: _without_counts(item) for name, item in described.get("items", {}).items()}
    return described | {"count": None, "items": items}


def facts_for(function, *calls):
    """(project, facts) for `function`, where each of `calls` is a tuple of arguments.

    A test's few steps stand for many, so integers show their values only if it `has_counts`.
    """
    code = inspect.unwrap(function).__code__
    path = Path(code.co_filename)
    project = project_at(path.parent)
    name, node = project[path.name].function_at(code.co_firstlineno)
    inputs = tuple(inspect.signature(function).parameters)
    region = Region(path.name, name, node.lineno, last_line(node), "function", inputs)
    scopes = [describe_scope(scope_of(function, *args), str(path.parent)) for args in calls]
    if not getattr(function, "has_counts", False):
        scopes = [_without_counts({"items": scope})["items"] for scope in scopes]
    described = tuple(Call(msgspec.convert(scope, dict[str, Value])) for scope in scopes)
    return project, RegionFacts(region, described, len(calls), True)
