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
    if source.path not in inputs.pictures:
        bands = ir.Const((source.facts.shape or (1,))[0])
        given = b.program.variable(str(source.path), ir.OBJECT)
        b.program.inputs.append(Input(source.path, source.facts, given))
        buffer = b.host_buffer(f"{given.name}_bytes", _BYTE, [None] * 3, PROLOGUE)
        made = ir.Call("runtime", "pixels_of", (ir.XP, given, bands))
        b.emit(ir.Host, (buffer,), made, depth=PROLOGUE)
        b.read_shape(buffer, PROLOGUE)
        buffer.shape = (*buffer.shape[:2], bands)
        b.input_columns.add(buffer)
        inputs.pictures[source.path] = given, whole(buffer)
    return inputs.pictures[source.path][1]


def attribute(inputs: Inputs, picture: Picture, name: str) -> Value:
    if picture.is_access or name not in ("size", "width", "height"):
        return Library(name, receiver=picture)
    height, width = (Scalar(size, python=True) for size in _pixels(inputs, picture).shape[:2])
    return (width, height) if name == "size" else width if name == "width" else height


def call(inputs: Inputs, picture: Picture, name: str, args: list[Value]) -> Value:
    match name, args:
        case "load", [] if not picture.is_access:
            return Picture(picture.source, is_access=True)
        case "getpixel", [place]:
            return read(inputs, picture, place)
        case "putpixel", [place, colour]:
            write(inputs, picture, place, colour)
            return NONE
    raise Unsupported(f"`{name}` of an image is not compiled")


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
    b, bands = inputs.b, _bands_at(inputs, picture, place)
    count = _count(bands)
    if count == 1 and isinstance(colour, Scalar) and colour.python:
        levels: tuple[Value, ...] = (colour,)
    elif count > 1 and type(colour) is tuple and len(colour) in (3, count):
        levels = (*colour, literal(_OPAQUE))[:count]
    else:
        raise Unsupported(f"a pixel is given {describe(colour)}")
    clipped = []
    for level in levels:
        given = scalars.in_range(indexing.integer(level, "a colour's level"), -_C_INT, _C_INT)
        low = ir.Op("maximum", (given, ir.ZERO), ir.INT)
        clipped.append(b.let("level", ir.Op("minimum", (low, ir.Const(_OPAQUE)), ir.INT)))
    buffer = arrays.writable(b, bands)
    for at, level_var in enumerate(clipped):
        target = bands.at((ir.Const(at),))
        assert isinstance(target, ir.Load)
        b.emit(ir.Store, buffer, target.index, scalars.cast(level_var, _BYTE))


def changes(inputs: Inputs) -> Iterator[tuple[paths.Path, ir.Expr]]:
    b = inputs.b
    for path, (given, pixels) in inputs.pictures.items():
        if pixels.base in b.sharing.writes:
            others = (other for other, _ in inputs.pictures.values() if other != given)
            check = ir.Call("runtime", "require_other_images", (given, *others))
            b.emit(ir.Host, (), check, depth=PROLOGUE)
            yield paths.Pixels(path), arrays.on_host(b, pixels)
