"""Print the user's statements and expressions as CuPy code."""

import ast
from collections.abc import Iterator

from ports.analysis.arrays.expressions import OPERATIONS
from ports.analysis.arrays.indices import index_parts
from ports.analysis.arrays.values import (
    Array,
    Library,
    Plain,
    Tuple,
    Unknown,
    is_number,
    is_sequence,
    kind_of,
)
from ports.libraries.cupy.layout import NO_POOL
from ports.libraries.cupy.placement import Code, Place, may_be_array
from ports.libraries.cupy.print_calls import CallPrinter
from ports.libraries.cupy.print_library import may_cast_to_integer
from ports.libraries.splicing import Located, Replaced, as_operand
from ports.source.project import last_line

FLOORED: dict[type, str] = {ast.FloorDiv: "floor_divide", ast.Mod: "remainder"}


class CodePrinter(CallPrinter):
    shared_names: frozenset[str] = frozenset()  # globals that are the entry function's variables

    def lines(self, node: ast.stmt, replaced: Replaced | None = None) -> str:
        """A statement with its indentation, and the comment at the end of its last line."""
        text = self.statement(node, replaced or {})
        rest = self.source.lines[last_line(node) - 1].encode()[node.end_col_offset :].decode()
        return self.indent(node) + text + (rest if rest.lstrip().startswith("#") else "")

    def indent(self, node: ast.stmt) -> str:
        line = self.source.lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    def statement(self, node: ast.stmt, replaced: Replaced) -> str:
        match node:
            case ast.Import() | ast.ImportFrom() if not isinstance(self.type_of(node), Plain):
                return "pass"  # only constants, such as `pi`, go by their imported names
            case ast.Global(names):
                shared = list(filter(None, map(self._shared_name, names)))
                return f"nonlocal {', '.join(shared)}" if shared else "pass"
            case ast.Assign(targets, value):
                replaced[value] = self._assigned(targets, value)
            case ast.AugAssign(target, op, value) if helper := self._division(op, target, value):
                return self._divided_in_place(node, helper)
            case ast.AugAssign(target, _, value):
                in_array = isinstance(self.type_of(target), Array) or self._is_element(target)
                replaced[value] = self.array_operand(value) if in_array else self.value(value)
                if in_array:
                    self.note(node, "library", "runs on the GPU")
            case ast.Try(_, handlers):  # the error may be CuPy's alone, so the original decides
                for handler in handlers:
                    replaced.update(dict.fromkeys(handler.body, "pass"))
                    replaced[handler.body[0]] = "raise"
            case ast.Expr(value):
                replaced[value] = self.code(value).text
            case ast.If(test) | ast.While(test) | ast.Assert(test):
                replaced[test] = self.operand(test).text
            case ast.With([item], _) if self.type_of(item.context_expr) == Plain("pool"):
                replaced[item.context_expr] = NO_POOL
            case ast.With(items):
                replaced |= {item.context_expr: self.code(item.context_expr).text for item in items}
        return self._spliced(node, replaced)

    def _shared_name(self, name: str) -> str | None:
        """The entry function's variable for a global that the port assigns."""
        if rebound := self.analysis.rebound.get((self.source.path, name)):
            return self.context.outer_name(rebound[0])
        return name if name in self.shared_names else None

    def code(self, node: ast.expr) -> Code:
        code = self._code(node)
        if node not in self.context.reductions:
            return code
        how, number = self.context.reductions[node]
        options = f'"{how}"' + f", in_pass={number}" * bool(number)
        partial = self.settle(node, code) if code.place is Place.HOST else code.text
        return self.from_device(node, f"{self.names.helper('over_all_rows')}({partial}, {options})")

    def _code(self, node: ast.expr) -> Code:
        kind = self.type_of(node)
        if isinstance(kind, Library) and isinstance(node, ast.Name | ast.Attribute):
            in_cupy = kind.name == "numpy.ndarray"  # as in `isinstance`
            return Code(self.names.library("cupy.ndarray" if in_cupy else kind.name))
        if node in self.analysis.references:
            return Code(self.context.outer_name(self.analysis.references[node]))
        match node:
            case ast.Call() if kind == Plain("pool"):
                self.decline(node, "a pool is only ported as `with Pool() as pool`")
            case ast.Call():
                return self.call(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp(left, _, right) if kind_of(self.type_of(left)) == "str":
                return Code(self._spliced(node, {right: self.host(right)}))
            case ast.BinOp(left, op, right) if helper := self._division(op, left, right):
                operands = f"{self.array_operand(left)}, {self.array_operand(right)}"
                return self.from_device(node, f"{helper}({operands})")
            case ast.BinOp(left, ast.MatMult(), right) if self.context.options.precision == "half":
                operands = f"{self.array_operand(left)}, {self.array_operand(right)}"
                return self.from_device(node, f"{self.names.helper('half_product')}({operands})")
            case ast.BinOp(left, _, right):
                return self._arithmetic(node, [left, right])
            case ast.UnaryOp(op, operand) if type(op) in OPERATIONS:
                return self._arithmetic(node, [operand])
            case ast.Compare(left, [op], [right]) if type(op) in OPERATIONS:
                return self._arithmetic(node, [left, right])
            case ast.Compare(_, [ast.In() | ast.NotIn()], [right]) if may_be_array(
                self.type_of(right)
            ):
                return Code(self._spliced(node, {right: self.host(right)}))
            case ast.Starred(value, ast.Load()):
                return Code(self._spliced(node, {value: self.iterable(value)}))
            case ast.JoinedStr():
                return Code(self._f_string(node))
        return Code(self._spliced(node, {}))

    def _spliced(self, node: Located, replaced: Replaced) -> str:
        """The node's text, with each part that is not `replaced` printed in the usual way."""
        for part, is_iterated in _parts(node):
            if part in replaced:
                continue
            if isinstance(part, ast.stmt):
                replaced[part] = self.statement(part, {})
            elif isinstance(getattr(part, "ctx", None), ast.Store | ast.Del):
                replaced[part] = self._target(part)
            else:
                replaced[part] = self.iterable(part) if is_iterated else self.value(part)
        return self.splicer.splice(node, replaced)

    def _arithmetic(self, node: ast.expr, operands: list[ast.expr]) -> Code:
        kinds = [self.type_of(operand) for operand in operands]
        if any(isinstance(kind, Array) for kind in kinds):
            text = self._spliced(
                node, {operand: self.array_operand(operand) for operand in operands}
            )
            return self.from_device(node, text)
        if not all(is_number(kind) or may_be_array(kind) for kind in kinds):
            return Code(self._spliced(node, {}))
        codes = {operand: self.operand(operand) for operand in operands}
        text = self._spliced(node, {operand: code.text for operand, code in codes.items()})
        is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult)
        if is_product or any(code.place is Place.DEVICE for code in codes.values()):
            return self.from_device(node, text)
        return Code(text)

    def _division(self, op: ast.operator, *operands: ast.expr) -> str | None:
        """The runtime's function for `//` or `%`, if this may be one of floats on the device."""
        kinds = [self.type_of(operand) for operand in operands]
        if type(op) not in FLOORED or all(kind_of(kind) in ("b", "i") for kind in kinds):
            return None
        from_arrays = any(map(may_be_array, kinds)) or self._is_element(operands[0])
        lazy = any(self.code(operand).place is Place.DEVICE for operand in operands)
        return self.names.helper(FLOORED[type(op)]) if from_arrays or lazy else None

    def _divided_in_place(self, node: ast.AugAssign, helper: str) -> str:
        target = self._target(node.target)
        if any(isinstance(part, ast.Call) for part in ast.walk(node.target)):
            self.decline(node, "this target would be computed twice: give its index a name first")
        in_array = self._is_element(node.target)
        value = self.array_operand(node.value) if in_array else self.value(node.value)
        return f"{target} = {helper}({target}, {value}{'' if in_array else f', out={target}'})"

    def _subscript(self, node: ast.Subscript) -> Code:
        owner = self.type_of(node.value)
        if isinstance(owner, Library):
            if owner.name in ("numpy.mgrid", "numpy.ogrid"):
                grid = self.names.library(owner.name.replace("numpy", "cupy"))
                return Code(self._spliced(node, {node.value: grid}))
            index = self.splicer.splice(
                node.slice, {part: self.host(part) for part in index_parts(node)}
            )
            return Code(self._spliced(node, {node.slice: index}), Place.HOST)
        text = self._indexed(node, self._has_index_array(node))
        return self.from_device(node, text) if may_be_array(owner) else Code(text)

    def _indexed(self, node: ast.Subscript, checked: bool) -> str:
        owner = self.value(node.value)
        return self._spliced(
            node, {node.value: self.wrap("checked", node.value, owner) if checked else owner}
        )

    def _has_index_array(self, node: ast.Subscript) -> bool:
        if not isinstance(self.type_of(node.value), Array | Unknown):
            return False
        index = self.type_of(node.slice)
        return any(
            is_sequence(part) or (may_be_array(part) and kind_of(part) != "b")
            for part in (index.items if isinstance(index, Tuple) else [index])
        )

    def _is_element(self, target: ast.expr) -> bool:
        return isinstance(target, ast.Subscript) and isinstance(self.type_of(target.value), Array)

    def _target(self, target: ast.expr) -> str:
        if isinstance(target, ast.Name) and target in self.analysis.references:
            return self.context.outer_name(self.analysis.references[target])
        if not isinstance(target, ast.Subscript):
            return self._spliced(target, {})
        owner, stored = self.type_of(target.value), self.type_of(target)
        kinds = kind_of(owner), kind_of(stored)
        casts = may_be_array(owner) and may_cast_to_integer(stored, owner) and any(kinds)
        if self._is_element(target):
            self.note(target, "library", "runs on the GPU")
        return self._indexed(target, casts or self._has_index_array(target))

    def _assigned(self, targets: list[ast.expr], value: ast.expr) -> str:
        if any(isinstance(target, ast.Tuple | ast.List) for target in targets):
            return self._unpacked(targets[0], value)
        if any(self._may_overlap(target, value) for target in targets):
            return f"{as_operand(value, self.value(value))}.copy()"
        if len(targets) == 1 and self._is_element(targets[0]):
            return self.array_operand(value)
        return self.value(value)

    def _unpacked(self, target: ast.expr, value: ast.expr) -> str:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs = zip(target.elts, value.elts, strict=False)
            shifts = [part for stored, part in pairs if self._may_overlap(stored, part)]
            if shifts:
                self.decline(value, "these stores overlap their sources: write them one at a time")
        return self.iterable(value)

    def _may_overlap(self, target: ast.expr, value: ast.expr) -> bool:
        """CuPy copies between contiguous views with `memcpy`, which overlap would corrupt."""
        stored = self.type_of(value)
        if not (isinstance(target, ast.Subscript) and isinstance(stored, Array)):
            return False
        owner = self.type_of(target.value)
        is_new = stored.roots == {value}
        if is_new or not may_be_array(owner) or stored.roots.isdisjoint(owner.roots):
            return False
        if not isinstance(value, ast.Subscript) or ast.dump(value.value) != ast.dump(target.value):
            return True
        # Two rows, or two columns, are either the same or apart.
        ours, theirs = index_parts(target), index_parts(value)
        return len(ours) != len(theirs) or not all(
            ast.dump(one) == ast.dump(other)
            or all(is_number(self.type_of(part)) for part in (one, other))
            for one, other in zip(ours, theirs, strict=True)
        )

    def _f_string(self, node: ast.JoinedStr) -> str:
        fields = [part.value for part in _fields(node)]
        with self.splicer.inside_f_string():
            replaced: Replaced = {field: self.host(field) for field in fields}
            text = self.splicer.splice(node, replaced)
        unchanged = ast.dump(ast.parse(text, mode="eval").body) == ast.dump(node)
        if unchanged:
            return self.splicer.splice(node, {})
        return (
            text.replace("'", '"')
            if '"' not in text and text.count("'") == 2 and not self.splicer.from_tree
            else text
        )


def _fields(node: ast.JoinedStr) -> Iterator[ast.FormattedValue]:
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            yield part
            if isinstance(part.format_spec, ast.JoinedStr):
                yield from _fields(part.format_spec)


def _parts(node: ast.AST) -> Iterator[tuple[Located, bool]]:
    """The nearest expressions and statements below a node, and whether each is looped over."""
    for name, field in ast.iter_fields(node):
        if name in ("annotation", "returns", "decorator_list"):
            continue
        for child in field if isinstance(field, list) else [field]:
            if isinstance(child, ast.expr | ast.stmt):
                yield child, name == "iter"
            elif isinstance(child, ast.AST):
                yield from _parts(child)
