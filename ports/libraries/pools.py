"""Whether one GPU process may take the place of a pool's workers."""

import ast
from collections.abc import Sequence

from ports.emit.python import Imports
from ports.libraries.rewrite import root_name
from ports.outline.scopes import HostScope
from ports.source import liveness

_POOLS = (
    "multiprocessing.pool.Pool", "multiprocessing.pool.ThreadPool",
    "concurrent.futures.ProcessPoolExecutor", "concurrent.futures.ThreadPoolExecutor",
    "joblib.Parallel",
)  # fmt: skip
_OTHER_USES = frozenset(
    {"apply", "apply_async", "map_async", "starmap_async", "submit", "terminate"}
)
_OWN_STREAMS = ("default_rng", "RandomState", "Random", "Generator", "SeedSequence")


def serial_pools(scopes: Sequence[HostScope], imports: Imports) -> dict[str, str]:
    """Entries for the port's table. `scopes` are the region, and then its helpers."""
    region, *helpers = scopes
    nodes = list(liveness.in_scope(region.body))
    called = {region.source.dotted_name(node.func) for node in nodes if isinstance(node, ast.Call)}
    only_maps = _OTHER_USES.isdisjoint(getattr(node, "attr", "") for node in nodes)
    if not only_maps or any(map(_changes_what_is_shared, helpers)):
        return {}
    names = [name for name in _POOLS if name in called]
    if called & {"multiprocessing.Pool", "multiprocessing.get_context"}:
        names.append("multiprocessing.context.BaseContext")
    imports.lines.update(f"import {name.rpartition('.')[0]}" for name in names)
    keys = (name.replace("BaseContext", "BaseContext.Pool") for name in names)
    return {key: imports.use("pools", "pool_on_gpu") for key in keys}


def _changes_what_is_shared(helper: HostScope) -> bool:
    """Each worker process has its own copy of the globals, and of the global random streams.
    Threads share their arguments too, which a job here does not."""
    own = liveness.names_bound(*helper.body) - liveness.declared_outer(helper.body)
    own -= {*helper.region.inputs}
    for node in liveness.in_scope(helper.body):
        match node:
            case ast.Global() | ast.Nonlocal():
                return True
            case ast.Call(function) if "random." in (
                name := helper.source.dotted_name(function) or ""
            ):
                if not name.endswith(_OWN_STREAMS):
                    return True
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                if root_name(node) not in own:
                    return True
            case ast.AugAssign(target) | ast.Expr(ast.Call(ast.Attribute() as target)):
                if root_name(target) not in own:
                    return True
    return False
