"""Pillow's images, read and painted pixel by pixel. The port holds each as an array of bytes."""

from collections.abc import Iterator

from ports import ir
from ports.front import arrays, indexing, scalars
from ports.front.builder import PROLOGUE
from ports.front.inputs import Inputs
from ports.front.values import (
    NONE,
    Array,
    Library,
    ListOf,
    Picture,
    Scalar,
    Unsupported,
    Value,
    describe,
    literal,
    whole,
)
from ports.ir import paths, sizes
from ports.ir.program import Input

_BYTE, _OPAQUE = "uint8", 255
_C_INT = 2**31 - 1  # past which Pillow raises


def _pixels(inputs: Inputs, picture: Picture) -> Array:
    b, source = inputs.b, picture.source
    group = source.facts.alias_group
    first = source.path if group is None else inputs.first_pictures.setdefault(group, source.path)
    if source.path not in inputs.pictures:
        bands = ir.Const((source.facts.shape or (1,))[0])
        given = b.program.variable(str(source.path), ir.OBJECT)
        b.program.inputs.append(Input(source.path, source.facts, given))
        if first != source.path:  # as an image and what its `load()` gave
            check = ir.Call("runtime", "require_one_image", (given, inputs.pictures[first][0]))
            b.emit(ir.Host, (), check, depth=PROLOGUE)
            inputs.pictures[source.path] = inputs.pictures[first]
            return inputs.pictures[first][1]
        buffer = b.host_buffer(f"{given.name}_bytes", _BYTE, [None] * 3, PROLOGUE)
        made = ir.Call("runtime", "pixels_of", (ir.XP, given, bands))
        b.emit(ir.Host, (buffer,), made, depth=PROLOGUE)
        b.read_shape(buffer, PROLOGUE)
        buffer.shape = (*buffer.shape[:2], bands)
        b.input_columns.add(buffer)
        inputs.pictures[source.path] = given, whole(buffer)
    return inputs.pictures[source.path][1]


def attribute(inputs: Inputs, picture: Picture, name: str) -> Value:
    if picture.is_access or _is_pen(picture) or name not in ("size", "width", "height"):
        return Library(name, receiver=picture)
    height, width = (Scalar(size, python=True) for size in _pixels(inputs, picture).shape[:2])
    return (width, height) if name == "size" else width if name == "width" else height


def _is_pen(picture: Picture) -> bool:
    return picture.source.facts.type_name.endswith(".ImageDraw")


def call(
    inputs: Inputs, picture: Picture, name: str, args: list[Value], keywords: dict[str, Value]
) -> Value:
    args = [*args, *(keywords[key] for key in ("xy", "fill", "value") if key in keywords)]
    match name, args:
        case _ if keywords.keys() - {"xy", "fill", "value"}:
            pass
        case "point", [(_, _) as place, colour] if _is_pen(picture):
            _point(inputs, picture, tuple(place), colour)
            return NONE
        case _ if _is_pen(picture):
            pass
        case "load", [] if not picture.is_access:
            return Picture(picture.source, is_access=True)
        case "getpixel", [place]:
            return read(inputs, picture, place)
        case "putpixel", [place, colour]:
            write(inputs, picture, place, colour)
            return NONE
    raise Unsupported(f"`{name}` of an image is not compiled")


def _point(inputs: Inputs, picture: Picture, place: tuple[Value, ...], colour: Value) -> None:
    """A point outside the image is not drawn."""
    b, (height, width, _) = inputs.b, _pixels(inputs, picture).shape
    x, y = (
        b.snapshot("place", scalars.in_range(indexing.integer(at, "a place"), -_C_INT, _C_INT))
        for at in place
    )
    levels = _levels(inputs, picture, colour)
    starts = (sizes.at_most(ir.ZERO, at) for at in (x, y))
    inside = sizes.all_of(*starts, sizes.below(x, width), sizes.below(y, height))
    with b.nested(inside) as painting:
        _paint(inputs, arrays.row(arrays.row(_pixels(inputs, picture), y), x), levels)
    b.emit(ir.If, inside, tuple(painting))


def _bands_at(inputs: Inputs, picture: Picture, place: Value) -> Array:
    pixels = _pixels(inputs, picture)
    if not isinstance(place, tuple) or isinstance(place, ListOf) or len(place) != 2:
        raise Unsupported(f"an image is subscripted by {describe(place)}")
    for coordinate in reversed(place):
        index = indexing.integer(coordinate, "a pixel's place")
        landed = indexing.position(inputs.b, index, pixels.shape[0])
        pixels = arrays.row(pixels, inputs.b.snapshot("index", landed))
    return pixels


def _count(bands: Array) -> int:
    return sizes.constant(bands.shape[0]) or 1


def read(inputs: Inputs, picture: Picture, place: Value) -> Value:
    bands = _bands_at(inputs, picture, place)
    levels = (scalars.cast(bands.at((ir.Const(at),)), ir.INT) for at in range(_count(bands)))
    colour = tuple(Scalar(level, python=True) for level in levels)
    return colour if colour[1:] else colour[0]


def write(inputs: Inputs, picture: Picture, place: Value, colour: Value) -> None:
    _paint(inputs, _bands_at(inputs, picture, place), _levels(inputs, picture, colour))


def _levels(inputs: Inputs, picture: Picture, colour: Value) -> list[ir.Expr]:
    b, count = inputs.b, sizes.constant(_pixels(inputs, picture).shape[2]) or 1
    if isinstance(colour, Scalar) and colour.python and count > 1:  # red is in the lowest byte
        packed = b.snapshot("colour", indexing.integer(colour, "a colour"))
        shifted = (ir.Op("right_shift", (packed, ir.Const(8 * at)), ir.INT) for at in range(count))
        return [ir.Op("bitwise_and", (bits, ir.Const(_OPAQUE)), ir.INT) for bits in shifted]
    if isinstance(colour, Scalar) and colour.python:
        levels: tuple[Value, ...] = (colour,)
    elif count > 1 and type(colour) is tuple and len(colour) in (3, 4):
        levels = (*colour, literal(_OPAQUE))[:4]
    else:
        raise Unsupported(f"a pixel is given {describe(colour)}")
    clipped: list[ir.Expr] = []
    for level in levels:
        given = scalars.in_range(indexing.integer(level, "a colour's level"), -_C_INT, _C_INT)
        low = ir.Op("maximum", (given, ir.ZERO), ir.INT)
        clipped.append(b.let("level", ir.Op("minimum", (low, ir.Const(_OPAQUE)), ir.INT)))
    return clipped[:count]


def _paint(inputs: Inputs, bands: Array, levels: list[ir.Expr]) -> None:
    buffer = arrays.writable(inputs.b, bands)
    for at, level in enumerate(levels):
        target = bands.at((ir.Const(at),))
        assert isinstance(target, ir.Load)
        inputs.b.emit(ir.Store, buffer, target.index, scalars.cast(level, _BYTE))


def changes(inputs: Inputs) -> Iterator[tuple[paths.Path, ir.Expr]]:
    b = inputs.b
    painted = set()
    for path, (given, pixels) in inputs.pictures.items():
        if pixels.base in b.sharing.writes and given not in painted:
            painted.add(given)
            others = (other for other, _ in inputs.pictures.values() if other != given)
            check = ir.Call("runtime", "require_other_images", (given, *others))
            b.emit(ir.Host, (), check, depth=PROLOGUE)
            yield paths.Pixels(path), arrays.on_host(b, pixels)
