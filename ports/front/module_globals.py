"""A module's variables, which the region and its helpers all reach by the same name.

One that a helper assigns, or that it reads while the region assigns it, is kept as an object's
attribute is: apart from any frame, and written back once the port has succeeded.
"""

import ast

from ports.front.assumptions import Rewind
from ports.front.context import Context
from ports.front.frames import Frame
from ports.front.snippets import Body
from ports.front.values import Outer, Unsupported, Value
from ports.front.variable_types import Key, path_key
from ports.front.variables import Variables
from ports.ir import paths
from ports.source.liveness import in_scope, names_bound


def shared_key(cx: Context, frame: Frame, name: str, assigns: bool = False) -> Key | None:
    """For a name that is not among the frame's own. The lowering starts again at a new one."""
    assumed, place = cx.variables.assumptions, (frame.source.path, name)
    is_rebound = name in cx.b.rebound_globals and frame.source.path == cx.b.region_file
    if not (assigns or is_rebound or place in assumed.globals) or not frame.is_global(name):
        return None
    if place not in assumed.globals:
        if frame.function is None:  # the entry would have no way to the module
            return None
        assumed.globals[place] = paths.Global(frame.function, name), frame.outer.get(name)
        raise Rewind
    path, found = assumed.globals[place]
    if found is not None:
        assumed.attributes[path_key(path)] = Outer(path, found)
    return path_key(path)


def shared_names(variables: Variables, frame: Frame, body: Body) -> set[str]:
    """Those that are kept apart, among the names of the region's own module."""
    places = variables.assumptions.globals
    shared = {name for file, name in places if file == frame.source.path and frame.is_global(name)}
    defining = (n for n in in_scope(body) if isinstance(n, ast.FunctionDef | ast.alias))
    if defined := shared & names_bound(*defining):
        raise Unsupported(f"a helper uses `{min(defined)}`, which the loop defines")
    return shared


def read(variables: Variables, key: Key) -> Value:
    if key in variables.state or key not in variables.assumptions.attributes:
        return variables.read(key)
    return variables.inputs.resolve(variables.assumptions.attributes[key])


def outer(cx: Context, frame: Frame, name: str) -> Outer:
    """A name from around the frame, by one path whichever function names it."""
    if shared_key(cx, frame, name):
        raise Unsupported(f"the global `{name}` is both assigned and appended to")
    if frame.function and name in cx.b.rebound_globals:
        raise Unsupported(f"a helper reads `{name}`, which the code around it assigns")
    path = paths.OuterVariable(frame.function, name) if frame.function else paths.Name(name)
    found = Outer(path, frame.outer[name])
    if frame.is_global(name) and found.facts.kind in ("array", "sequence", "mapping", "object"):
        return cx.variables.globals_read.setdefault((frame.source.path, name), found)
    return found


def refuse_other_ways(variables: Variables) -> None:
    """Such as `config.steps`, where a helper in `config` assigns `steps`."""
    assigned = {name for _, name in variables.assumptions.globals}
    for path in [*variables.inputs.known, *(key.path for key in variables.state)]:
        if isinstance(path, paths.Attribute) and path.name in assigned:
            raise Unsupported(f"`{path}` may be the global `{path.name}`, which is assigned")
