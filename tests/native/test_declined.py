"""What the translation would get wrong stays with the interpreter."""

import pytest

from ports.native.generate import generate
from ports.port import Declined
from tests.support.porting import facts_for, load_module


def port_of(folder, body, after=""):
    source = f"import enum\ndef work(a, b):\n    {body}\n{after}"
    return generate(*facts_for(load_module(folder / "app.py", source).work, (3, 4)))


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("return a is b", ""),
        ("return 0 < a.real is not b", ""),
        ("return id(a + b)", ""),
        ("return a, a", "def later(x, y): return x is y"),
    ],
)
def test_asking_which_object_a_number_is_is_declined(tmp_path, body, after):
    with pytest.raises(Declined, match="which object a number is"):
        port_of(tmp_path, body, after)


@pytest.mark.parametrize(
    "body",
    [
        "return a is None or b is True",
        "return a is not b and a.energy",
        "return type(a) is b, a is int",
        "return a is enum.STRICT",
        "return id(a), a[0]",
    ],
)
def test_asking_it_of_anything_else_is_not(tmp_path, body):
    assert port_of(tmp_path, body).library == "cpu-objects"
