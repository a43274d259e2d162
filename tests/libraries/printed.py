"""Run a GPU port's kernels on NumPy's arrays, for targets that can also compute on the CPU."""

import copy

import numpy as np


def on_the_cpu(port):
    port.module.cp = np
    port.module.run_on_device = lambda work, args, **_: work(*args)
    port.module.element = lambda array, *index: array[index]
    return port


def assert_agrees(ported, function, arguments):
    found, expected = ported(*copy.deepcopy(arguments)), function(*copy.deepcopy(arguments))
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
