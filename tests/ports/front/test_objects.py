"""Small objects, lists of objects and dicts, words and images, through the kernel compiler."""

import copy
import enum
from types import FunctionType

import numpy as np
import pytest
from PIL import Image, ImageDraw

from ports.port import Declined
from tests.support import object_programs as programs
from tests.support.kernel_ports import Compiled
from tests.support.object_programs import COMPILED, DECLINED
from tests.support.porting import scope_of

PARALLEL = [
    "beads",
    "rays_among_shapes_of_two_classes",
    "dicts_of_two_kinds",
    "image_from_an_image",
]
LARGE = ["rays_reflect_by_recursion", "dicts_with_words_for_keys", "states_spread_among_friends"]


def compiled(folder, name, target="cpu"):
    function, arguments, _ = (COMPILED | DECLINED)[name]
    args = arguments(np.random.default_rng(4))
    return Compiled(folder, function, target, args), args


def run_port(port, *args):
    scope = scope_of(port.function, *args)
    return getattr(port.module, port.port.entry)(*(scope[name] for name in port.port.arguments))


def described(value, seen):
    """Its types and numbers, and which of its parts are one and the same."""
    if isinstance(value, float):
        return type(value), pytest.approx(value, rel=1e-12)
    if value is None or isinstance(value, int | str | np.generic | enum.Enum | FunctionType):
        return type(value), value
    if not isinstance(value, tuple) and seen.setdefault(id(value), len(seen)) < len(seen) - 1:
        return "again", seen[id(value)]
    seen[object()] = None
    if isinstance(value, np.ndarray | Image.Image):
        return type(value), described(np.asarray(value).tolist(), {})
    if isinstance(value, list | tuple):
        return type(value), [described(item, seen) for item in value]
    members = value if isinstance(value, dict) else vars(value)
    return type(value), {name: described(item, seen) for name, item in members.items()}


def assert_agrees(port, args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    got, expected = (run_port(port, *ours), ours), (port.function(*theirs), theirs)
    assert described(got, {}) == described(expected, {})


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in LARGE)) for name in COMPILED]
)
def test_agrees(tmp_path, name):
    port, args = compiled(tmp_path, name)
    assert_agrees(port.interpret(), args)
    if name in PARALLEL:
        assert any(note.kind == "parallel" for note in port.port.notes)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILED)
def test_agrees_when_numba_has_compiled_it(tmp_path, name):
    port, args = compiled(tmp_path, name)
    assert_agrees(port.load(), args)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PARALLEL)
def test_agrees_on_a_gpu(tmp_path, name):
    port, args = compiled(tmp_path, name, "cuda")
    assert_agrees(port.load(), args)


@pytest.mark.parametrize("name", DECLINED)
def test_is_declined(tmp_path, name):
    with pytest.raises(Declined, match=DECLINED[name][2]):
        compiled(tmp_path, name)


def share_an_array(birds, _):
    birds[1].velocity = birds[2].position


def list_one_twice(birds, _):
    birds[1] = birds[2]


def lose_an_attribute(birds, _):
    del birds[5].position


def add_a_stranger(birds, _):
    birds[5] = programs.Paint(1.0)


@pytest.mark.parametrize(
    "spoil", [share_an_array, list_one_twice, lose_an_attribute, add_a_stranger]
)
def test_falls_back_with_nothing_changed(tmp_path, spoil):
    port, args = compiled(tmp_path, "arrays_in_fields")
    spoil(*args)
    given = copy.deepcopy(args)
    with pytest.raises(port.interpret().module.Fallback):
        run_port(port, *given)
    assert described(given, {}) == described(args, {})


def paint_through(pixels, count):
    for x in range(count):
        pixels[x, 0] = (x, 300, 7)


def test_finds_the_image_that_pixels_belong_to(tmp_path):
    other, image, expected = (Image.new("RGB", (4, 2)) for _ in range(3))
    port = Compiled(tmp_path, paint_through, "cpu", (image.load(), 3)).interpret()
    run_port(port, image.load(), 3)
    paint_through(expected.load(), 3)
    assert image == expected != other
    assert other.getbbox() is None


@pytest.mark.parametrize(
    ("name", "position", "other"),
    [
        ("lambda_as_an_argument", 0, lambda x: x + 1),
        ("dicts_with_computed_keys", 0, {0: (1, 2)}),
    ],
)
def test_falls_back_past_what_it_was_made_for(tmp_path, name, position, other):
    port, args = compiled(tmp_path, name)
    args = [*args[:position], other, *args[position + 1 :]]
    with pytest.raises(port.interpret().module.Fallback):
        run_port(port, *args)


def blur_by_points(image, seen, pen, shift):
    for x in range(1, 5):
        for y in range(image.height):
            red, green, blue = seen[x - 1, y]
            pen.point((x + shift, y), (red + 200, green - 9, blue))
            pen.point([x, y - shift], fill=(x << 21) + (y << 10) + red - 2**22)


@pytest.mark.parametrize("shift", [0, -3, 2])
def test_an_image_with_its_pixels_and_a_drawing_on_it(tmp_path, shift):
    def given(image):
        return image, image.load(), ImageDraw.Draw(image), shift

    image, expected, other = (Image.frombytes("RGB", (5, 3), bytes(range(45))) for _ in range(3))
    port = Compiled(tmp_path, blur_by_points, "cpu", given(image)).interpret()
    run_port(port, *given(image))
    blur_by_points(*given(expected))
    assert image == expected != other
    for pen in (ImageDraw.Draw(other), ImageDraw.Draw(image, "RGBA")):
        with pytest.raises(port.module.Fallback):
            run_port(port, image, image.load(), pen, shift)
