"""Everyday forms of indexing, text and loops, each beside the original."""

import textwrap

import numpy as np
import pytest

from ports.port import Declined
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

PROGRAM = """\
import numpy as np

OFFSETS = ((-1, 0), (1, 0.5), (0, -1))

def halved(x, limit):
    return x / 2 if x > limit else 0

@np.vectorize
def sinc(x):
    return x * x

as_float = np.vectorize(halved, otypes=[float])

def work(image, mask, k, text, zero_dim, out):
    for i in range(len(out)):
        out[i] += 1
{}
"""
COMPILED = {
    "rows of a mask, read": "return image[mask] * 2, image[mask, 1], image[mask][:, ::2] + 1",
    "rows of a mask, reduced":
        "return image[mask].sum(axis=0), image[mask].max(axis=-1), len(image[mask])",
    "rows of a mask, stored": "image[mask] = np.array([1, 2, 3]); image[~mask, :] *= 2",
    "rows of a mask, moved": "rows = image[mask, :]; image[mask, :] = rows[:, [2, 0, 1]]",
    "a mask over the last axes":
        "f = image.transpose(2, 0, 1); f[0, mask] = f[2, mask]; return f[:, mask]",
    "a mask amid other indices":
        "image.transpose(2, 0, 1)[1:, mask] = -1; return image[mask, None, ...] + 0",
    "a vector stored through a mask": "image[..., 0][mask] = np.arange(np.count_nonzero(mask))",
    "a bound or None":
        "return image[: -k or None] * 1, image[k or None :: -1, : k or None : -1] * 1",
    "a bound that may be None": "stop = k if k < 0 else None; image[max(k, 0) : stop] += 1",
    "a slice that is chosen":
        "part = slice(k, None) if k > 0 else slice(None, k or None); image[part] = 0",
    "ranges as arrays": "x, y = np.meshgrid(range(k + 3), range(9, 2, -3)); return x * y",
    "a range as an index": "return image[range(len(image)), 0, range(2, -1, -1)]",
    "arrays of no dimensions":
        "z = np.asarray(k); return image * z + zero_dim, z.ndim, float(z), zero_dim[()]",
    "the type of such an array":
        "return isinstance(zero_dim, np.ndarray), isinstance(zero_dim, float)",
    "offsets, left early": """
        for step, weight in OFFSETS:
            if image[1 + step, 0, 0] > k:
                break
            out[0] += weight""",
    "characters": """
        for c in text.strip().upper():
            out[0] += c in "AEIOU" or c in text or "N" in (c, "x")
            out[1] += ord(c.lower()) if "A" <= c < "M" and not c.isdigit() else c == ''""",
    "vectorize": "return np.vectorize(halved)(image, -1), np.vectorize(halved, [float])(image, k)",
    "vectorized, under one of NumPy's names": "return sinc(image), as_float(image[0, 0], k)",
    "a fit for each row": """
        for i in range(len(image)):
            y = image[i].ravel()
            x = np.linspace(-1, 1, len(y))
            out[i] = (y - np.polyval(np.polyfit(x, y, 3), x)).std()""",
}  # fmt: skip
DECLINED = {
    "z = np.array(1.0); alias = z; z += k; return alias * 1": "changed in place",
    "zero_dim += 1": "changed in place",
    "return np.asarray(k)": "no dimensions",
}


def arguments(k, share=0.5):
    rng = np.random.default_rng(k + 9)
    image, mask = rng.uniform(0, 4, (3, 4, 3)), rng.random((3, 4)) < share
    return image, mask, k, " banana N7 ", np.array(k / 4), np.zeros(3)


def compiled(folder, body):
    source = PROGRAM.format(textwrap.indent(textwrap.dedent(body), "    "))
    return Compiled(folder, load_module(folder / "idiom.py", source).work, "cpu", arguments(1))


@pytest.mark.parametrize("name", COMPILED)
def test_it_agrees(name, tmp_path):
    port = compiled(tmp_path, COMPILED[name]).interpret()
    for k in (1, 0, -2, 2, 3):
        assert port.agrees_on(*arguments(k)), port.reason
    for share in (0, 1):
        port.agrees_on(*arguments(1, share))  # it may fall back


@pytest.mark.parametrize("body", DECLINED)
def test_it_is_declined(body, tmp_path):
    with pytest.raises(Declined, match=DECLINED[body]):
        compiled(tmp_path, body)


def test_vectorize_falls_back_where_its_first_result_would_truncate_the_others(tmp_path):
    port = compiled(tmp_path, "return np.vectorize(halved)(image, k)").interpret()
    assert port.agrees_on(*arguments(-1))
    assert not port.agrees_on(*arguments(7))
