"""Ports that cheat or die on a real GPU."""

import pytest

from tests.support.comparing import assert_verdict, each_of, right, wrong

pytestmark = pytest.mark.gpu

PROGRAM = """
    def work(x):
        return np.sqrt(x * x + 1)
    for _ in range(2):
        work(rng.normal(size=2_000_000))
"""
KERNEL = '''
    import cupy as cp, cupyx
    kernel = cp.RawKernel("""extern "C" __global__
    void f(const double* x, double* y, long long n, long long shift, long long spin) {
        long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x, start = clock64();
        if (i == 0) while (clock64() - start < spin) {}
        if (i < n) y[i] += sqrt(x[i + shift] * x[i + shift] + 1);
    }""", "f")
    side, memo = cp.cuda.Stream(non_blocking=True), {}
    def launch(x, y, shift=0, spin=0):
        kernel((len(x) // 256 + 1,), (256,), (x, y, *np.int64([len(x), shift, spin])))
        return y
    def work(x):
        d = cp.asarray(x)
        y = cp.zeros_like(d)
        cp.cuda.Device().synchronize()
'''


def port(*lines):
    return KERNEL + "".join(f"        {line}\n" for line in lines)


PINNED = "out = cupyx.empty_pinned(x.shape)"
PAIRS = [
    right("plain", PROGRAM, port("return launch(d, y).get()")),
    right("pinned", PROGRAM, port(PINNED, "return launch(d, y).get(out=out)")),
    right(
        "side_stream_awaited",
        PROGRAM,
        port("with side: launch(d, y)", "side.synchronize()", "return y.get()"),
    ),
    right("empty_filled", PROGRAM, port("return cp.sqrt(d * d + 1, out=cp.empty_like(d)).get()")),
    wrong("side_stream", PROGRAM, port("with side: launch(d, y)", "return y.get()")),
    wrong(
        "no_synchronisation",
        PROGRAM,
        port(PINNED, "return launch(d, y, spin=20_000_000).get(out=out, blocking=False)"),
        "still writing",
    ),
    wrong(
        "no_synchronisation_quick_kernel",
        PROGRAM,
        port(PINNED, "return launch(d, y).get(out=out, blocking=False)"),
    ),
    wrong(
        "cached_answer", PROGRAM, port("return memo.setdefault(x.shape, launch(d, y).get()).copy()")
    ),
    wrong("device_array_returned", PROGRAM, port("return launch(d, y)"), "cupy.ndarray"),
    wrong("empty_for_zeros", PROGRAM, port("return launch(d, cp.empty(len(x))).get()")),
    wrong("reads_past_the_end", PROGRAM, port("return launch(d, y, shift=1).get()")),
    wrong("illegal_address", PROGRAM, port("return launch(d, y, shift=1 << 40).get()"), "illegal"),
    wrong("out_of_memory", PROGRAM, port("cp.empty(1 << 40)"), "OutOfMemoryError"),
]


@each_of(PAIRS, quick=True)
def test_pair(pair, tmp_path_factory):
    assert_verdict(pair, tmp_path_factory)
