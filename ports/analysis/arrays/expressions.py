"""Follow an expression."""

import ast
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ports.analysis.arrays import library
from ports.analysis.arrays.calls import Arguments, Calls, spread
from ports.analysis.arrays.examples import describe, try_call
from ports.analysis.arrays.indices import example_index, literal_index
from ports.analysis.arrays.state import PARALLEL_CALL
from ports.analysis.arrays.values import (
    NO_ROOTS,
    Array,
    Container,
    Frame,
    Function,
    Given,
    Instance,
    Known,
    Library,
    Many,
    Nothing,
    Plain,
    Sparse,
    Tuple,
    Unknown,
    Unsupported,
    holds_arrays,
    is_number,
    is_sequence,
    item_of,
    join,
    join_all,
    kind_of,
    parts,
    reachable_roots,
)
from ports.port import Declined
from ports.source import liveness

OPERATIONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
    ast.MatMult: operator.matmul, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.BitXor: operator.xor, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
ARRAY_VIEWS = ("T", "mT", "real", "imag")
ARRAY_FACTS = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes")
INDEX_MAKERS = ("numpy.mgrid", "numpy.ogrid", "numpy.r_", "numpy.c_", "numpy.s_", "numpy.index_exp")


class Expressions(Calls):
    frame: Frame

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Decline at this node's line for whatever cannot be followed."""
        try:
            yield
        except Unsupported as error:
            raise Declined(self.frame.namespace.source.path, node.lineno, str(error)) from None

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def evaluate(self, node: ast.expr) -> Known:
        with self.at(node):
            return self.analysis.record(node, self._evaluate(node))

    def _evaluate(self, node: ast.expr) -> Known:
        match node:
            case ast.Constant(value):
                kind = "str" if isinstance(value, str | bytes) else kind_of(describe(value))
                return Plain("slice", value) if value is ... else Plain(kind, value)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
                return Plain("i", -value)
            case ast.Name(name):
                return self._variable(node, name)
            case ast.Attribute(owner, name):
                return self.attribute(node, self.evaluate(owner), name)
            case ast.Subscript(owner, index):
                return self._subscript(node, self.evaluate(owner), self.evaluate(index))
            case ast.Slice():
                return self._slice(node)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, op, right):
                operands = self.evaluate(left), self.evaluate(right)
                return self.operate(node, OPERATIONS[type(op)], *operands)
            case ast.UnaryOp(op, operand) if type(op) in OPERATIONS:
                return self.operate(node, OPERATIONS[type(op)], self.evaluate(operand))
            case ast.Compare(left, [op], [right]) if type(op) in OPERATIONS:
                operands = self.evaluate(left), self.evaluate(right)
                _refuse_objects(*operands)
                if not any(map(_is_array_like, operands)):
                    return Plain("b")
                return self.operate(node, OPERATIONS[type(op)], *operands)
            case ast.UnaryOp() | ast.Compare() | ast.JoinedStr() | ast.FormattedValue():
                children = (c for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr))
                values = list(map(self.evaluate, children))
                if not any(isinstance(op, ast.Is | ast.IsNot) for op in getattr(node, "ops", ())):
                    _refuse_objects(*values)
                return Plain("b" if isinstance(node, ast.UnaryOp | ast.Compare) else "str")
            case ast.BoolOp(_, choices):
                return join_all(map(self.tested, choices))
            case ast.IfExp(test, body, orelse):
                truth = self.truth(test)
                either = {True: self.evaluate(body), False: self.evaluate(orelse)}
                return join_all(either.values()) if truth is None else either[truth]
            case ast.Tuple(elements) | ast.List(elements):
                return self._display(node, elements)
            case ast.Dict(keys, items) if all(keys):
                pairs = zip(filter(None, keys), items, strict=True)
                entries = [(self.key(self.evaluate(k)), self.evaluate(v)) for k, v in pairs]
                return self.new_dict(node, entries)
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                return self.define(node)
            case ast.NamedExpr(target, value):
                self.assign(target, named := self.evaluate(value))
                return named
        raise Unsupported(f"`{ast.unparse(node)}` is a kind of expression that is not ported")

    def tested(self, node: ast.expr) -> Known:
        """An expression whose truth is asked, which an object's twin could not answer."""
        value = self.evaluate(node)
        members = value.given.variants[0].items if isinstance(value, Instance) else {}
        if "__bool__" in members or "__len__" in members:
            _refuse_objects(value)
        return value

    def truth(self, test: ast.expr) -> bool | None:
        """How a test comes out, where it only asks whether something is None."""
        self.tested(test)
        match test:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                value = self.evaluate(left)
                if not isinstance(value, Unknown | Nothing) and value != Plain():
                    return (value == Plain("none")) == isinstance(op, ast.Is)
        return None

    def define(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
            self.evaluate(default)
        return Function(node, self.frame.namespace, self.frame)

    def assign(self, target: ast.expr, value: Known) -> None:
        self.analysis.record(target, value)
        match target:
            case ast.Name(name) if owner := self.frame.owner(name):
                if owner is not self.frame:  # whether this call was made is not known out there
                    value = join(owner.variables.get(name, Nothing()), value)
                owner.variables[name] = value
            case ast.Name(name):
                self._rebind(target, name, value)
            case ast.Tuple(targets) | ast.List(targets):
                self._unpack(targets, value)
            case ast.Attribute(owner_node, name):
                self._store_attribute(owner_node, name, value)
            case ast.Subscript(owner_node, index):
                self._store_item(self.evaluate(owner_node), self.evaluate(index), value)

    def operate(self, site: ast.AST, operation: Callable[..., Any], *operands: Known) -> Known:
        _refuse_objects(*(value for value in operands if not isinstance(value, Container)))
        if any(isinstance(value, Nothing) for value in operands):
            return Nothing()
        if isinstance(operands[0], Plain) and operands[0].kind == "str":
            return Plain("str")
        if any(isinstance(value, Sparse) for value in operands):
            return self.fresh(site, _sparse_result(operation, operands))
        if any(map(_is_array_like, operands)) or all(map(is_number, operands)):
            result = try_call(operation, operands, {})
            held = reachable_roots(Tuple(operands)) if isinstance(result, Unknown) else NO_ROOTS
            return self.fresh(site, result, held)
        sequences = [value for value in operands if is_sequence(value)]
        item = join_all(map(item_of, sequences))
        match operands:
            case [Tuple(first), Tuple(second)]:
                return Tuple(first + second)
            case [Container(), _] | [_, Container()]:
                return self.new_list(site, item)
        return Many(item) if sequences else Plain()

    def attribute(self, node: ast.expr, owner: Known, name: str) -> Known:
        match owner:
            case Library():
                return library.attribute_of(owner, name)
            case Instance():
                return self._member(node, owner, name)
            case Array() | Unknown() if name in ARRAY_VIEWS + ARRAY_FACTS:
                result = try_call(
                    operator.attrgetter(name),
                    [Array() if isinstance(owner, Unknown) else owner],
                    {},
                )
                return self.fresh(node, result, owner.roots)
            case Array(kind) if name == "flat":
                return Array(kind, 1, roots=owner.roots)
            case Sparse() if name in library.SPARSE_RESULTS:
                return self.fresh(node, library.SPARSE_RESULTS[name], owner.roots)
            case Plain():
                return Plain()
            case Tuple() | Many():
                return item_of(owner)  # a field of a named tuple
            case Unknown() | Nothing():
                return owner
        raise Unsupported(f"the attribute `.{name}` has no meaning that a port could keep")

    @staticmethod
    def key(value: Known) -> str | None:
        constant = value.constant if isinstance(value, Plain) else None
        return constant if isinstance(constant, str) else None

    def _variable(self, node: ast.expr, name: str) -> Known:
        if owner := self.frame.owner(name):
            return owner.variables.get(name, Nothing())
        return self._outer(node, self.inputs.lookup(self.frame.namespace, name))

    def _outer(self, node: ast.expr, found: Given | Library) -> Known:
        if isinstance(found, Library):
            return found
        self.analysis.references[node] = found
        return join(found.value, self.heap.globals.named.get(found, Nothing()))

    def _rebind(self, target: ast.expr, name: str, value: Known) -> None:
        """A global can be stored through a function of its module that the port is handed."""
        namespace = self.frame.namespace
        given = self.inputs.lookup(namespace, name)
        if not namespace.path or namespace.closure_owner(name) or isinstance(given, Library):
            raise Unsupported(
                f"`{name}` lives outside the region, and is given a new value: port the caller"
            )
        self.analysis.references[target] = given
        self.analysis.rebound[namespace.source.path, name] = given, namespace.path
        self.analysis.changed.append(given)
        self.heap.globals.put(given, value)

    def _member(self, node: ast.expr, owner: Instance, name: str) -> Known:
        found = self.inputs.member(owner.given, name)
        if found and owner.given.variants[0].kind == "module":
            return self._outer(node, found)
        if name.startswith("__") or not (found or name in owner.slots.named):
            raise Unsupported(f"`{owner.given.path}.{name}` was not captured")
        if isinstance(found, Given):
            if isinstance(found.value, Function) and found.path.step == "method":
                return self._method(owner, found.value, found.variants[0].type_name)
            owner.slots.put(name, found.value)
        return owner.slots.named[name]

    def _method(self, owner: Instance, function: Function, type_name: str) -> Known:
        if type_name == "builtins.property":
            return self.call_function(function, [owner], {})
        unbound = type_name == "builtins.staticmethod" or owner.given.variants[0].kind == "class"
        return function if unbound else replace(function, args=(owner,))

    def _subscript(self, node: ast.Subscript, owner: Known, index: Known) -> Known:
        match owner:
            case Array():
                result = try_call(operator.getitem, [owner, example_index(index)], {})
                copies = any(isinstance(part, Array | Container) for part in parts(index))
                return self.fresh(node, result, NO_ROOTS if copies else owner.roots)
            case Library(name) if name in INDEX_MAKERS:
                return self.fresh(node, try_call(operator.getitem, [owner, index], {}))
            case Container(True, slots):
                key = self.key(index)
                return join(slots.other, slots.named.get(key, Nothing())) if key else slots.any_item
            case Tuple(items) if (position := literal_index(node.slice)) is not None:
                if isinstance(position, slice):
                    return Tuple(items[position])
                return items[position] if -len(items) <= position < len(items) else Nothing()
            case Container() if kind_of(index) == "slice":
                return self.new_list(node, item_of(owner))
            case Tuple() | Many() if kind_of(index) == "slice":
                return Many(item_of(owner))
            case Tuple() | Many() | Container() | Plain() | Unknown() | Nothing():
                return item_of(owner)
            case Sparse() if any(kind_of(part) == "slice" for part in parts(index)):
                return self.fresh(node, owner)
        raise Unsupported(f"indexing `{ast.unparse(node.value)}` cannot be followed")

    def _slice(self, node: ast.Slice) -> Known:
        """An example of the slice. Only `np.mgrid` and its kin care for more than its being one."""
        bounds = [self.evaluate(part) for part in (node.lower, node.upper, node.step) if part]
        kinds = set(map(kind_of, bounds))
        step = 3j if "c" in kinds else 1.0 if "f" in kinds else 1
        return Plain("slice", slice(0, 3, step))

    def _display(self, node: ast.expr, elements: list[ast.expr]) -> Known:
        items, exact = self._elements(elements)
        if isinstance(node, ast.List):
            return self.new_list(node, join_all(items), (len(items) or None) if exact else None)
        return Tuple(tuple(items)) if exact else Many(join_all(items))

    def _elements(self, elements: list[ast.expr]) -> tuple[list[Known], bool]:
        """The values with any `*` spread out, and whether their number is known."""
        items, exact = [], True
        for element in elements:
            if isinstance(element, ast.Starred):
                starred = self.evaluate(element.value)
                exact &= isinstance(starred, Tuple)
                items += spread(starred, 1)
            else:
                items.append(self.evaluate(element))
        return items, exact

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Known:
        names = liveness.names_bound(*(loop.target for loop in node.generators))
        first = self.evaluate(node.generators[0].iter)
        with self.inside(Frame(self.frame.namespace, names, self.frame)):
            for index, loop in enumerate(node.generators):
                self.assign(loop.target, item_of(self.evaluate(loop.iter) if index else first))
                for condition in loop.ifs:
                    self.tested(condition)
            if isinstance(node, ast.DictComp):
                self.evaluate(node.key)
                return self.new_dict(node, [(None, self.evaluate(node.value))])
            item = self.evaluate(node.elt)
        return self.new_list(node, item) if isinstance(node, ast.ListComp) else Many(item)

    def _call(self, node: ast.Call) -> Known:
        if not isinstance(node.func, ast.Attribute):
            return self._call_with_arguments(self.evaluate(node.func), node)
        owner = self.evaluate(node.func.value)
        if isinstance(owner, Library | Instance):
            callee = self.attribute(node.func, owner, node.func.attr)
            return self._call_with_arguments(self.analysis.record(node.func, callee), node)
        return self.call_method(owner, node.func.attr, self._arguments(node)[0])

    def _call_with_arguments(self, callee: Known, node: ast.Call) -> Known:
        if isinstance(callee, Instance) and callee.given.variants[0].kind == "object":
            found = self.inputs.member(callee.given, "__call__")
            if isinstance(found, Given) and isinstance(found.value, Function):
                callee = replace(found.value, args=(callee,))
        if callee == Plain("pool"):
            self.analysis.callees[node].add(PARALLEL_CALL)
            with self.in_workers():
                return self.new_list(node, item_of(self.evaluate(node.args[0])))
        given, exact = self._arguments(node)
        if exact:
            return self.call(callee, given)
        if isinstance(callee, Function):
            loose = join_all(given.values)
            wanted = len(callee.node.args.args) - len(callee.args) - len(given.keywords)
            return self.call(callee, replace(given, args=[loose] * wanted))
        result = self.call(callee, given)
        return Unknown(roots=reachable_roots(result)) if holds_arrays(result) else result

    def _arguments(self, node: ast.Call) -> tuple[Arguments, bool]:
        args, exact = self._elements(node.args)
        keywords = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(value, Container) and isinstance(value.slots.other, Nothing):
                keywords |= {str(name): item for name, item in value.slots.named.items()}
            else:
                raise Unsupported("cannot tell which keywords `**` passes here")
        return Arguments(node, args, keywords), exact

    def _unpack(self, targets: list[ast.expr], value: Known) -> None:
        items = spread(value, len(targets))
        if len(items) != len(targets) or any(isinstance(t, ast.Starred) for t in targets):
            items = [item_of(value)] * len(targets)
        for target, item in zip(targets, items, strict=True):
            if isinstance(target, ast.Starred):
                self.assign(target.value, self.new_list(target, item))
            else:
                self.assign(target, item)

    def _store_attribute(self, owner_node: ast.expr, name: str, value: Known) -> None:
        owner = self.evaluate(owner_node)
        if isinstance(owner, Instance) and owner.given.variants[0].kind == "object":
            members = owner.given.variants[0].items
            hooks = [members.get(name), members.get("__setattr__")]
            if name.startswith("__") or any(hook and hook.file for hook in hooks):
                raise Unsupported(f"setting `.{name}` runs code or replaces a method")
            self.change(owner)
            owner.slots.put(name, value)
        elif isinstance(owner, Array) and name in ("real", "imag"):
            self.change(owner)
        elif isinstance(owner, Array) and name == "shape" and self._is_local(owner):
            self.assign(owner_node, replace(owner, ndim=None))
        else:
            raise Unsupported(f"setting `.{name}` here is an effect that a port cannot carry back")

    def _is_local(self, array: Array) -> bool:
        return all(isinstance(root, ast.AST) for root in array.roots)

    def _store_item(self, owner: Known, index: Known, value: Known) -> None:
        if isinstance(owner, Container):
            stored = item_of(value) if kind_of(index) == "slice" else value
            owner.slots.put(self.key(index) if owner.is_dict else None, stored)
        elif isinstance(owner, Unknown):
            self.heap.escape(value)
        elif not isinstance(owner, Array | Nothing):
            raise Unsupported("this item assignment cannot be followed")
        self.change(owner)


def _refuse_objects(*values: Known) -> None:
    """A twin has none of its class's special methods."""
    for part in (part for value in values for part in parts(value)):
        if isinstance(part, Instance):
            raise Unsupported(f"`{part.given.path}` is an object, and is used as a plain value")


def _is_array_like(value: Known) -> bool:
    return isinstance(value, Array | Unknown)


def _sparse_result(operation: Callable[..., Any], operands: tuple[Known, ...]) -> Known:
    dense = [value for value in operands if _is_array_like(value)]
    if not dense:
        return Sparse()
    if operation is operator.matmul and isinstance(dense[0], Array):
        return Array(None, dense[0].ndim)
    return Unknown()
