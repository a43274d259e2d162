"""What the translation would get wrong stays with the interpreter."""

import pytest

from ports.native.generate import generate
from ports.port import Declined
from tests.support.porting import facts_for, load_module


def port_of(folder, body):
    source = f"import collections\nimport numpy as np\ndef work(n):\n    {body}\n"
    return generate(*facts_for(load_module(folder / "app.py", source).work, (3,)))


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("np.seterr(all='raise'); return np.exp(-800.0 * n)", "underflows"),
        ("with np.errstate(under='warn'): return np.exp(-800.0 * n)", "underflows"),
        ("items = iter([1]); return sum(next(items) for _ in range(n))", "generator"),
        ("return collections.namedtuple('Point', 'x y')(n, n)", "frame"),
    ],
)
def test_it_is_declined(tmp_path, body, why):
    with pytest.raises(Declined, match=why):
        port_of(tmp_path, body)


def test_other_settings_for_errors_are_no_obstacle(tmp_path):
    body = "with np.errstate(all='ignore', over='raise'): return np.exp(n)"
    assert port_of(tmp_path, body).library == "cpu-objects"
