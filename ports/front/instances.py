"""Objects that the code makes, and the methods and operators of the user's classes."""

import ast
from collections.abc import Callable
from dataclasses import replace

from ports import ir
from ports.front import inlining, scalars
from ports.front.context import Context, Keywords
from ports.front.values import (
    Array,
    Dispatch,
    Element,
    Instance,
    Library,
    Made,
    Named,
    Outer,
    Scalar,
    Static,
    Unsupported,
    Value,
    Word,
    classes_of,
    describe,
    named,
    number,
)
from ports.ir import paths, sizes
from ports.ops.python import call_either

Apply = Callable[[Value, list[Value], Keywords], Value]
NOT_IMPLEMENTED = Library("builtins.NotImplemented")
SPECIAL_NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
SLOT = "builtins.member_descriptor"
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_OWN_ACCESS = {"__new__", "__getattribute__", "__getattr__", "__del__"}


def construct(
    cx: Context, made_by: Outer, args: list[Value], keywords: Keywords, apply: Apply
) -> Value:
    found, inputs = made_by.facts, cx.variables.inputs
    name, members = found.reference or "", found.items
    inputs.catalogue.meet_class(made_by)
    if "builtins.tuple" in found.bases or (found.fields and not found.bases):
        given = _given_fields(made_by, args, keywords, lambda field: None)
        return named(found.fields, Named, name)(given.values())
    setter = members.get("__setattr__")
    if not found.bases or _OWN_ACCESS & members.keys() or (setter and setter.file):
        raise Unsupported(f"`{made_by.path}` has its own way of making or changing objects")
    made = _new(cx, name)
    if found.fields:
        start = paths.Attribute(made_by.path, "__init__")

        def default(field: str) -> Value | None:
            held = members.get(field)
            is_number = held is not None and held.kind == "scalar"
            return inputs.resolve(Outer(paths.Default(start, field), held)) if is_number else None  # type: ignore[arg-type]

        for field, value in _given_fields(made_by, args, keywords, default).items():
            _set_up(cx, made, field, value)
    elif initialiser := member(cx, made, "__init__"):
        apply(initialiser, args, keywords)
    return made


def _new(cx: Context, name: str) -> Made | Element:
    variables, cx.b.has_lists = cx.variables, True
    is_born = variables.inputs.heap.is_born(variables.inputs.catalogue.family_of(name))
    return variables.inputs.heap.born(name) if is_born else variables.new_object(name)


def _set_up(cx: Context, made: Made | Element, name: str, value: Value) -> None:
    if isinstance(made, Made):
        cx.variables.set_field(made, name, value)
    else:
        item = cx.variables.kept(name, cx.variables.as_item(value, leaves=True))
        cx.variables.inputs.heap.write(made, name, item)


def copied(cx: Context, original: Value, is_deep: bool) -> Value:
    """`copy.copy`, or `copy.deepcopy` of an object that holds only numbers and words."""
    variables, classes = cx.variables, classes_of(original)
    own_ways = ("copy", "deepcopy", "getstate", "setstate", "reduce", "reduce_ex")
    if (
        classes[1:]
        or isinstance(original, Named)
        or any(special(cx, original, w) for w in own_ways)
    ):
        raise Unsupported(f"a copy of {describe(original)} is not compiled")
    match original:
        case Made():
            names = variables.made[original].names
        case Instance(_, fields):
            names = tuple(name for name in fields if name != "__class__")
        case _:
            original = variables.by_value(original)
            assert isinstance(original, Element)
            names = variables.inputs.heap.own_names(original.family)
    made = _new(cx, classes[0])
    for name in names:
        held = attribute(cx, original, name)
        if is_deep and not isinstance(held, Scalar | Word | Static):
            raise Unsupported(f"a deep copy of {describe(original)} is not compiled")
        _set_up(cx, made, name, held)
    return made


def _given_fields(
    made_by: Outer, args: list[Value], keywords: Keywords, default: Callable[[str], Value | None]
) -> Keywords:
    fields = made_by.facts.fields
    given = dict(zip(fields, args, strict=False)) | keywords
    values = {name: given[name] if name in given else default(name) for name in fields}
    if None in values.values() or len(given.keys() & fields) != len(args) + len(keywords):
        raise Unsupported(f"the arguments do not plainly match the fields of `{made_by.path}`")
    return {name: value for name, value in values.items() if value is not None}


def attribute(cx: Context, owner: Made | Instance | Element, name: str) -> Value:
    if isinstance(owner, Made) and name in cx.variables.made[owner].names:
        return cx.variables.read(cx.variables.field_key(owner, name))
    if isinstance(owner, Instance) and name in owner.fields and name != "__class__":
        return owner.fields[name]
    if name == "__class__":
        return class_of(cx, owner)
    if isinstance(owner, Element) and not classes_of(owner):
        return Library(name, receiver=owner)
    if isinstance(owner, Element) and not _is_code(cx, owner, name):
        return cx.variables.inputs.heap.read(owner, name)
    if (found := member(cx, owner, name)) is None:
        raise Unsupported(f"`{name}` of {describe(owner)} is not compiled")
    return found


def is_shared(cx: Context, owner: Element, name: str) -> bool:
    """Whether new objects of its family get that from their classes. A dataclass's do not."""
    inputs = cx.variables.inputs
    classes = (inputs.class_named(each).facts for each in owner.family)
    return inputs.heap.is_born(owner.family) and any(
        name in own.items and name not in own.fields and own.items[name].type_name != SLOT
        for own in classes
    )


def _is_code(cx: Context, owner: Element, name: str) -> bool:
    inputs = cx.variables.inputs
    samples = inputs.catalogue.samples(owner.family)
    if is_shared(cx, owner, name):
        if any(name in sample.own for sample in samples):
            raise Unsupported(f"`{name}` is a class's in some objects, and their own in others")
        return True
    found = (s.items[name] for s in samples if name in s.items and name not in s.own)
    return any(item.kind == "function" for item in found)


def holder_of(cx: Context, owner: Value, name: str) -> Outer:
    """The class whose attribute of that name is assigned, by one path wherever it is named."""
    wanted = cx.variables.assumptions.of_classes[name]
    if not (
        isinstance(owner, Outer) and owner.facts.kind == "class" and owner.facts.reference == wanted
    ):
        raise Unsupported(f"`{name}` of a class is assigned, and may be reached in another way")
    cx.variables.inputs.catalogue.meet_class(owner)
    return cx.variables.inputs.class_named(wanted)


def class_of(cx: Context, value: Value) -> Value:
    match classes_of(value):
        case (name,):
            return cx.variables.inputs.class_named(name)
    raise Unsupported(f"the class of {describe(value)} is asked for")


def member(cx: Context, owner: Value, name: str) -> Value | None:
    """What the object's class has under that name, as the object would give it."""
    inputs, options = cx.variables.inputs, {}
    if isinstance(owner, Outer):
        return (
            inputs.member(owner, name) if classes_of(owner) and name in owner.facts.items else None
        )
    for class_name in classes_of(owner):
        if name in (holder := inputs.class_named(class_name)).facts.items:
            options[class_name] = inputs.member(holder, name, receiver=owner)
    sources = {
        (o.facts.file, o.facts.line) if isinstance(o, Outer) else o for o in options.values()
    }
    first = next(iter(options.values()), None)
    is_shared = len(options) == len(classes_of(owner)) and len(sources) == 1
    if first is None or (is_shared and (len(options) == 1 or _is_method(first))):
        return first
    if not all(map(_is_method, options.values())):
        raise Unsupported(f"`{name}` depends on the class of {describe(owner)}")
    assert isinstance(owner, Element | Instance)
    own = cx.b.snapshot("own_class", inputs.heap.class_of(owner).code)
    tests = [sizes.equal(own, inputs.heap.class_word(each).code) for each in options]
    if len(options) < len(classes_of(owner)):
        cx.b.require(sizes.any_of(*tests), f"an object has no `{name}`")
    return Dispatch(tuple(tests), tuple(options.values())) if tests[1:] else first


def _is_method(value: Value) -> bool:
    return (
        isinstance(value, Outer)
        and value.facts.kind == "function"
        and value.facts.type_name != "builtins.classmethod"
    )


def dispatch(
    cx: Context, node: ast.expr, chosen: Dispatch, args: list[Value], keywords: Keywords
) -> Value:
    (test, *tests), (first, *others) = chosen.tests, chosen.options
    rest = Dispatch(tuple(tests), tuple(others)) if others[1:] else others[0]
    given = [Scalar(test, python=True), first, rest, *args]
    return inlining.call_op(cx, node, call_either, given, keywords)


def special(cx: Context, owner: Value, name: str) -> Value | None:
    """Its `__name__` method, which all of its classes must have, or none."""
    full, inputs = f"__{name}__", cx.variables.inputs
    if not isinstance(owner, Outer):
        found = {full in inputs.class_named(each).facts.items for each in classes_of(owner)}
        if len(found) > 1:
            raise Unsupported(f"only some classes of {describe(owner)} have `{full}`")
    return member(cx, owner, full)


def operate(cx: Context, op: ast.AST, operands: list[Value], apply: Apply) -> Value | None:
    """None if no operand's class defines the operator."""
    if type(op) not in SPECIAL_NAMES or not any(map(classes_of, operands)):
        return None
    name, (left, *rest) = SPECIAL_NAMES[type(op)], operands
    tuples = (
        each
        for each in operands
        if isinstance(each, Named) and each.class_name and name in ("add", "mul")
    )
    if not all(cx.variables.inputs.class_named(each.class_name).facts.items for each in tuples):
        raise Unsupported("a named tuple's class, which may define this operator, was not captured")
    reflected = special(cx, rest[0], _MIRRORED.get(name, f"r{name}")) if rest else None
    if reflected and _may_come_first(cx, rest[0], left, name):
        raise Unsupported("an operator's right side is of a subclass that may take it over")
    if method := special(cx, left, name):
        if (result := apply(method, rest, {})) != NOT_IMPLEMENTED:
            return result
        if not reflected:
            raise Unsupported("an operator gives NotImplemented")
    if reflected is None and name == "ne":
        equal = operate(cx, ast.Eq(), operands, apply)
        return equal and Scalar(sizes.negate(scalars.truth(number(equal).expr)), python=True)
    if reflected is None:
        return None
    if isinstance(left, Array | Scalar) and not (isinstance(left, Scalar) and left.python):
        left = _as_numpy_hands_it_on(cx, left, rest[0])
    if (result := apply(reflected, [left], {})) == NOT_IMPLEMENTED:
        raise Unsupported("an operator gives NotImplemented")
    return result


def takes_all_updates(cx: Context, held: Value | None, name: str, node: ast.stmt) -> bool:
    """Whether it is an object that has a method for each `name += ...` in the statement."""
    updates = (n for n in ast.walk(node) if isinstance(n, ast.AugAssign))
    return held is not None and all(
        in_place_method(cx, held, update.op)
        for update in updates
        if getattr(update.target, "id", None) == name
    )


def in_place_method(cx: Context, owner: Value, op: ast.operator) -> Value | None:
    return special(cx, owner, f"i{SPECIAL_NAMES[type(op)]}") if classes_of(owner) else None


def _may_come_first(cx: Context, right: Value, left: Value, name: str) -> bool:
    """Python asks a subclass first: always in a comparison, and otherwise if it overrides."""
    class_named, reflected = cx.variables.inputs.class_named, f"__r{name}__"
    pairs = [
        (class_named(r).facts, class_named(n).facts)
        for r in classes_of(right)
        for n in classes_of(left)
    ]
    return any(
        name in _MIRRORED
        or getattr(base.items.get(reflected), "reference", None)
        != derived.items[reflected].reference
        for derived, base in pairs
        if base.reference in derived.bases[1:]
    )


def _as_numpy_hands_it_on(cx: Context, left: Array | Scalar, right: Value) -> Value:
    """NumPy's own operator comes first. It passes on a plain number, unless it sees a sequence."""
    words = ("len", "getitem", "array", "array_ufunc", "array_priority", "float")
    if isinstance(left, Array) or any(special(cx, right, word) for word in words):
        raise Unsupported(f"NumPy's arithmetic meets {describe(right)}")
    if left.dtype not in (ir.INT, ir.FLOAT) or left.varying:
        if left.dtype != ir.FLOAT:
            raise Unsupported(f"NumPy's arithmetic meets {describe(right)}")
        code = ir.Op("min", (left.type_code, Scalar(left.expr, True).type_code), ir.INT)
        return Scalar(left.expr, True, code)
    return replace(left, python=True)


def is_instance(cx: Context, value: Value, kinds: Value) -> Scalar | None:
    """`isinstance`, where the object or one of the classes is the user's."""
    inputs, listed = cx.variables.inputs, kinds if isinstance(kinds, tuple) else (kinds,)
    own = [k.facts.reference for k in listed if isinstance(k, Outer) and k.facts.bases]
    others = [k for k in listed if not (isinstance(k, Outer) and k.facts.bases)]
    is_builtin = all(
        isinstance(k, Library) and k.name.startswith(("builtins.", "numpy.", "numbers."))
        for k in others
    )
    if not (classes_of(value) and is_builtin):
        return Scalar(ir.FALSE, True) if isinstance(value, Scalar | Array) and not others else None
    wanted = {*own, *(k.name for k in others if isinstance(k, Library))}
    fitting = [n for n in classes_of(value) if wanted & {*inputs.class_named(n).facts.bases}]
    if len(fitting) in (0, len(classes_of(value))):
        return Scalar(ir.Const(bool(fitting), ir.BOOL), python=True)
    assert isinstance(value, Element | Instance)
    word = inputs.heap.class_of(value).code
    tests = (sizes.equal(word, inputs.heap.class_word(name).code) for name in fitting)
    return Scalar(sizes.any_of(*tests), python=True)
