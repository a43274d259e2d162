"""Follow a region's statements, and the user's functions that they call."""

import ast
from collections.abc import Mapping, Sequence

from ports.analysis.arrays.calls import LibraryHints
from ports.analysis.arrays.expressions import OPERATIONS, Expressions
from ports.analysis.arrays.inputs import Inputs
from ports.analysis.arrays.library import attribute_of
from ports.analysis.arrays.state import Analysis, Heap, join_variables
from ports.analysis.arrays.values import (
    Array,
    Container,
    Frame,
    Function,
    Known,
    Library,
    Nothing,
    Plain,
    Slots,
    Sparse,
    Tuple,
    Unknown,
    Unsupported,
    item_of,
    join,
)
from ports.facts import MODULE_LEVEL, RegionFacts
from ports.port import Declined
from ports.source import liveness
from ports.source.project import Project

MAX_ROUNDS = 12  # for what is known to settle, round a loop or over the whole region
MOST_STATEMENTS = 20_000  # followed in one of those rounds, where each call is followed anew


def analyse(project: Project, facts: RegionFacts, hints: LibraryHints) -> Analysis:
    """Raises `Declined` at the first thing that cannot be followed."""
    inputs, heap, analysis = Inputs(project, facts), Heap(), Analysis()
    for _ in range(MAX_ROUNDS):
        earlier, analysis = analysis, _Interpreter(inputs, heap, hints, facts).run_region()
        if analysis.types == earlier.types:
            return analysis
    region = facts.region
    raise Declined(region.file, region.first_line, "its containers nest without limit")


class _Interpreter(Expressions):
    def __init__(self, inputs: Inputs, heap: Heap, hints: LibraryHints, facts: RegionFacts) -> None:
        super().__init__(inputs, heap, hints)
        self.region = facts.region
        self.running: list[ast.AST] = []
        self.followed = 0
        self.frame = Frame(inputs.region, frozenset())
        self.module_frame: Frame | None = None  # a module-level span's variables are globals

    def run_region(self) -> Analysis:
        source = self.frame.namespace.source
        if self.region.kind == "span":
            self._run_span(source.statements(self.region.first_line, self.region.last_line))
        elif found := source.function_at(self.region.first_line):
            with self.at(found[1]):
                self._run_function(found[1])
        return self.analysis

    def _run_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        if isinstance(node, ast.AsyncFunctionDef):
            raise Unsupported("a coroutine is not ported")
        used = liveness.names_read(*node.body)
        for name in liveness.parameters(node):
            if name in used:
                self.analysis.arguments[name] = self.inputs.argument(self.frame.namespace, name)
        values = {name: given.value for name, given in self.analysis.arguments.items()}
        self.analysis.result = self._run_body(Function(node, self.frame.namespace), values)

    def _run_span(self, statements: list[ast.stmt]) -> None:
        namespace, outputs = self.frame.namespace, self.region.outputs
        self.frame.own_names = liveness.names_bound(*statements)
        live = liveness.live_before(statements, frozenset(outputs)) & self.frame.own_names
        with self.at(statements[0]):
            for name in sorted(live):
                if any(name in scope for scope in namespace.scopes):
                    self.analysis.arguments[name] = self.inputs.argument(namespace, name)
                    self.frame.variables[name] = self.analysis.arguments[name].value
        if self.region.function == MODULE_LEVEL:
            self.module_frame = self.frame
        self._block(statements)
        variables = self.frame.variables
        self.analysis.result = Tuple(tuple(variables.get(name, Nothing()) for name in outputs))

    def call_function(
        self, function: Function, args: Sequence[Known], keywords: Mapping[str, Known]
    ) -> Known:
        node, signature = function.node, function.node.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        args, keywords = [*function.args, *args], {**dict(function.keywords), **keywords}
        values = {name: self._default(function, value) for name, value in defaults(node).items()}
        values |= dict(zip(positional, args, strict=False)) | keywords
        if signature.vararg:
            values[signature.vararg.arg] = Tuple(tuple(args[len(positional) :]))
        if signature.kwarg:
            extra = [item for item in keywords.items() if item[0] not in liveness.parameters(node)]
            values[signature.kwarg.arg] = self.new_dict(signature.kwarg, extra)
        self.analysis.functions[node] = function
        return self._run_body(function, values)

    def _default(self, function: Function, node: ast.expr) -> Known:
        """A default was computed when its function was defined, perhaps long before the region."""
        if function.enclosing:
            return self.analysis.type_of(node)
        if is_literal(node):
            return self.evaluate(node)
        dotted = function.namespace.source.dotted_name(node) or ""
        is_dtype = dotted.startswith(("numpy.float", "numpy.int", "numpy.uint", "numpy.complex"))
        return Library(dotted) if is_dtype else Plain()

    def _run_body(self, function: Function, values: dict[str, Known]) -> Known:
        node, namespace = function.node, function.namespace
        if node in self.running:
            passed = self.heap.recursions.setdefault(node, Slots())
            for name, value in values.items():
                passed.put(name, value)
            return passed.other  # as far as the last pass got
        recursion = self.heap.recursions.get(node, Slots())
        values = join_variables(values, {str(name): item for name, item in recursion.named.items()})
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        own = {*liveness.parameters(node), *liveness.names_bound(*body)}
        own -= liveness.declared_outer(body)
        in_module = self.module_frame if namespace.source.path == self.region.file else None
        frame = Frame(namespace, frozenset(own), function.enclosing or in_module, values)
        self.running.append(node)
        with self.inside(frame):
            if isinstance(node, ast.Lambda):
                frame.result = self.evaluate(node.body)
            elif self._block(node.body):
                frame.result = join(frame.result, Plain("none"))
        self.running.pop()
        recursion.put(None, frame.result)
        return frame.result

    def _block(self, statements: list[ast.stmt]) -> bool:
        """Run the statements, and say whether control can fall off their end."""
        falls_through = True
        for statement in statements:
            with self.at(statement):
                self.followed += 1
                if self.followed > MOST_STATEMENTS:
                    raise Unsupported(
                        "with its helpers and its loops' rounds written out, this is longer than "
                        f"{MOST_STATEMENTS} statements, which is the limit"
                    )
                falls_through &= self._statement(statement)
        return falls_through

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets, value):
                assigned = self.evaluate(value)
                for target in targets:
                    self.assign(target, assigned)
            case ast.AnnAssign(target, _, value):
                if value:
                    self.assign(target, self.evaluate(value))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.If():
                return self._branch(node)
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.With(items, body):
                for item in items:
                    self._enter(item)
                return self._block(body)
            case ast.Return(value):
                returned = self.evaluate(value) if value else Plain("none")
                self.frame.result = join(self.frame.result, returned)
            case ast.Break() | ast.Continue():
                self.frame.jumps.append(dict(self.frame.variables))
            case ast.Raise() | ast.Assert():
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        self.evaluate(child)
            case ast.FunctionDef(name, decorator_list=[]):
                self.frame.variables[name] = self.define(node)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target)
            case ast.Try(body, handlers, orelse, finalbody):
                for handled in filter(None, (handler.type for handler in handlers)):
                    self.evaluate(handled)
                return self._block([*body, *orelse, *finalbody])  # an error goes to the original
            case _ if not isinstance(node, ast.Pass | ast.Global | ast.Nonlocal):
                raise Unsupported("this kind of statement is not ported")
        return not isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue)

    def _delete(self, target: ast.expr) -> None:
        if isinstance(target, ast.Name) and self.frame.owner(target.id):
            return
        owner = self.evaluate(target.value) if isinstance(target, ast.Subscript) else None
        if not (isinstance(target, ast.Subscript) and isinstance(owner, Container)):
            raise Unsupported("this `del` is an effect that a port cannot carry back")
        self.evaluate(target.slice)
        self.change(owner)
        owner.slots.length = None

    def _update(self, node: ast.AugAssign) -> None:
        target, value = self.evaluate(node.target), self.evaluate(node.value)
        result = self.operate(node, OPERATIONS[type(node.op)], target, value)
        if isinstance(target, Array | Container | Sparse | Unknown):  # these change in place
            self.change(target)
            if isinstance(target, Container):
                target.slots.length = None
                target.slots.put(None, item_of(value))
            result = join(target, result) if isinstance(target, Unknown) else target
        self.assign(node.target, result)

    def _branch(self, node: ast.If) -> bool:
        """Both arms are walked, since both are printed, but only those that can run count."""
        frame, truth = self.frame, self.truth(node.test)
        before, ends = frame.variables, []
        for taken, block in ((True, node.body), (False, node.orelse)):
            frame.variables, result = dict(before), frame.result
            falls_through = self._block(block)
            if truth not in (None, taken):
                frame.result = result
            elif falls_through:
                ends.append(frame.variables)
        frame.variables = join_variables(ends[0], ends[-1]) if ends else before
        return bool(ends)

    def _loop(self, node: ast.For | ast.While) -> bool:
        frame = self.frame
        outer_jumps, frame.jumps = frame.jumps, []
        iterable = self.evaluate(node.iter) if isinstance(node, ast.For) else Nothing()
        for _ in range(MAX_ROUNDS):
            before = dict(frame.variables)
            if isinstance(node, ast.For):
                self.assign(node.target, item_of(iterable))
            else:
                self.tested(node.test)
            self._block(node.body)
            for variables in (before, *frame.jumps):
                frame.variables = join_variables(variables, frame.variables)
            if frame.variables == before:
                break
        else:
            raise Unsupported("this loop nests containers without limit")
        frame.jumps = outer_jumps
        self._block(node.orelse)
        frame.variables = join_variables(before, frame.variables)
        endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant)
        return not endless or any(isinstance(part, ast.Break) for part in ast.walk(node))

    def _enter(self, item: ast.withitem) -> None:
        context = self.evaluate(item.context_expr)
        if not isinstance(context, Plain | Unknown):
            raise Unsupported("this context manager runs code that a port cannot follow")
        if item.optional_vars:
            self.assign(item.optional_vars, context)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for name in liveness.names_bound(node):
            dotted = self.frame.namespace.source.imports[name]
            package = dotted.partition(".")[0]
            if any(map(self.inputs.project.get, (f"{package}.py", f"{package}/__init__.py"))):
                raise Unsupported(
                    f"`{name}` is imported here from the project: import it at the top"
                )
            module, _, attribute = dotted.rpartition(".")
            imported = attribute_of(Library(module), attribute) if module else Library(dotted)
            self.frame.variables[name] = imported
            if isinstance(imported, Plain):
                self.analysis.record(node, imported)


def defaults(function: ast.FunctionDef | ast.Lambda) -> dict[str, ast.expr]:
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    pairs = [
        *zip(reversed(positional), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return {parameter.arg: value for parameter, value in pairs if value}


def is_literal(node: ast.expr) -> bool:
    """Whether the expression names nothing and makes nothing that can be changed."""
    return not any(isinstance(part, ast.Name | ast.List | ast.Dict) for part in ast.walk(node))
