"""The part of a port that is the user's own code: the region, and copies of its helpers."""

import ast
from collections import Counter
from collections.abc import Mapping, Sequence

from ports.emit.python import Imports
from ports.ir.names import Names
from ports.outline.host_code import holder_text
from ports.outline.scopes import Block, HostScope
from ports.port import Declined
from ports.source.digests import digest

_HOST_NOTE = """# The program's own code, which runs with the program's globals.
# ruff: noqa: F821, F841
"""


class HostFunctions:
    def __init__(self, scope: HostScope, helpers: Mapping[str, HostScope]) -> None:
        names, own_name = Names(), scope.function.name if scope.function else "loop"
        self.entry, self.holder = (
            names.fresh(f"{own_name}_outlined"),
            names.fresh(f"host_{own_name}"),
        )
        self._scope = scope
        self._helpers = {names.fresh(f"host_{name}"): each for name, each in helpers.items()}
        self.scopes = {self.holder: scope, **self._helpers}  # by their names in the port
        shared = (*scope.free_variables, *["__class__"] * scope.uses_class)
        self.arguments = (*scope.region.inputs, *shared) if scope.function else ()

    @property
    def parts(self) -> dict[str, str]:
        return {name: repr([helper_origin(each)]) for name, each in self._helpers.items()}

    def entry_text(self, host_class: str, *options: str) -> str:
        table = ", ".join(f"{h.region.function!r}: {name}" for name, h in self._helpers.items())
        given = ", ".join(["switch", self.holder, f"{{{table}}}", *options])
        return (
            f"def {self.entry}(switch, *values):\n"
            f"    return {host_class}({given}).run({self.arguments!r}, values)"
        )

    def printed(self, name: str, body: Block, port: str) -> str:
        """`port` is what `body` calls its `HostCode`."""
        is_region = name == self.holder
        return _HOST_NOTE * is_region + holder_text(self.scopes[name], name, body, port, is_region)

    def module_text(self, how: str, imports: Imports, parts: Sequence[str]) -> str:
        region = self._scope.region
        lines = f"lines {region.first_line} to {region.last_line}"
        summary = f'"""`{region.function}`, {lines}, {how}."""'
        body = "\n\n\n".join([f"{summary}\n\n{imports.text()}", *parts]) + "\n"
        try:
            compile(body, "<port>", "exec", dont_inherit=True)
        except SyntaxError as error:  # as for `from x import *`, which only a module may do
            reason = f"it cannot be moved into a function: {error.msg}"
            raise Declined(region.file, region.first_line, reason) from None
        defined = Counter(n.name for n in ast.parse(body).body if isinstance(n, ast.FunctionDef))
        if (commonest := defined.most_common(1)[0])[1] > 1:
            reason = f"two of its parts would be called {commonest[0]}"
            raise Declined(region.file, region.first_line, reason)
        return body


def helper_origin(scope: HostScope) -> dict[str, object]:
    """Only its own text: what it calls is looked up in the program, as the original does."""
    assert scope.function is not None
    function = {"is": "function", "name": scope.region.function, "file": scope.source.path}
    return {"uses": {"helper": function | {"digest": digest(scope.function)}}}
