"""float32 numbers below 1e-38 count in a port as they do in NumPy."""

import re
import types

import numpy as np
import pytest

from ports.runtime import kernel_cuda, subnormals
from tests.support.cuda_on_cpu import emulate
from tests.support.cupy_ports import Ported, load_runtime, room_for
from tests.support.kernel_ports import Compiled

cupy = pytest.importorskip("cupy")

HALVE = 'extern "C" __global__ void halve(float* x) { *x *= 0.3f; }'
EXPONENTS = np.linspace(-96, -88, 4096, dtype=np.float32)
FLUSHING = re.compile(r"\b(add|mul|fma|setp|cvt)(\.\w+)*\.ftz")


def round_trip(x):
    return np.log(np.exp(x)), (np.exp(x) > 0).sum()


def weights(x, bins):
    total = np.zeros(4, np.float32)
    for i in range(len(x)):
        total[bins[i]] += np.exp(x[i])
    return np.log(total)


@pytest.fixture
def launched(monkeypatch, tmp_path):
    """The PTX of each launch. CuPy compiles and caches it, and only the driver is stood in for."""
    compiler, listings = cupy.cuda.compiler, []

    class Function:
        def __init__(self, module, name):
            self.module = module

        def __call__(self, *args):
            listings.append(self.module.ptr)

    class Module:
        mapping = None

        def load(self, code):
            self.ptr = code.decode()

        def _set_mapping(self, mapping):
            pass

        def get_function(self, name):
            return Function(self, name)

    monkeypatch.setattr(cupy.cuda.function, "Function", Function)
    monkeypatch.setattr(cupy.cuda.function, "Module", Module)
    namespace = vars(compiler)
    monkeypatch.setitem(namespace, "_subnormals_in_ports", None)
    del namespace["_subnormals_in_ports"]
    build = compiler._compile_module_with_cache
    replacements = {
        "_compile_module_with_cache": lambda *args, **options: build(*args, **options),
        "_empty_file_preprocess_cache": {},
        "_get_arch": lambda: "90",
        "_get_arch_for_options_for_nvrtc": lambda arch: ("-arch=compute_90", "ptx"),
        "_kernel_cache_backend": type(compiler._kernel_cache_backend)(str(tmp_path)),
    }
    for name, value in replacements.items():
        monkeypatch.setattr(compiler, name, value)
    return listings


def flushes(listings):
    return [".ftz" in listing for listing in listings]


def halving():
    return cupy.cuda.compiler._compile_module_with_cache(HALVE, ()).get_function("halve")


def test_cuda_kernels_are_compiled_and_cached_without_flushing(launched):
    for flushing in (True, False, True, False):
        kernel_cuda._compiled.__wrapped__(HALVE, 0, flushing)()
    assert flushes(launched) == [True, False, True, False]


def test_one_cupy_kernel_flushes_for_the_program_and_not_for_ports(launched):
    ports = [load_runtime("subnormals", "keeping_subnormals") for _ in range(2)]
    with ports[0].keeping_subnormals():
        made_in_a_port = halving()
    for kernel in (made_in_a_port, halving()):
        kernel()
        for port in ports:
            with port.keeping_subnormals():
                kernel()
    assert flushes(launched) == [True, False, False] * 2


def test_kernels_from_before_the_first_port_are_built_again(launched):
    cupys_own, the_programs = {(0, "float32"): halving()}, {"halve": halving()}
    with load_runtime("subnormals", "keeping_subnormals").keeping_subnormals():
        assert not cupys_own and the_programs


@pytest.mark.slow
def test_numbas_kernels_do_not_flush(tmp_path, monkeypatch):
    from numba import cuda, typeof

    device = types.SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    port, listings = Compiled(tmp_path, round_trip, "numba-cuda", (EXPONENTS,)).load(), []

    def compile_instead(kernel, width, *args, waits=False, steps=False):
        signature = tuple(map(typeof, args + (np.empty(1), np.empty(1, np.int64)) * waits))
        listings.append(cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))[0])

    vars(port.module).update(cp=np, launch=compile_instead, element=lambda *_: 0)
    port.module.round_trip_numba_cuda_on_device(EXPONENTS)
    assert listings and not FLUSHING.search("".join(listings))


@pytest.mark.slow
def test_warps_kernels_do_not_flush(tmp_path):
    warp = pytest.importorskip("warp")
    module = Compiled(tmp_path, round_trip, "warp", (EXPONENTS,)).load().module
    warp.compile_aot_module(module, arch=90, module_dir=tmp_path, use_ptx=True)
    (listing,) = tmp_path.glob("*.ptx")
    assert not FLUSHING.search(listing.read_text())


@pytest.mark.slow
def test_mojos_kernels_do_not_flush(tmp_path, monkeypatch):
    pytest.importorskip("mojo")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    module = Compiled(tmp_path, round_trip, "mojo", (EXPONENTS,)).load().module
    module.load_mojo(module.mojo_extension.source(), "sm_90")
    built = next(tmp_path.glob("mojo-kernels/*.so")).read_text("latin-1")
    assert "cvt.rn.f32.f64" in built and not FLUSHING.search(built)


@pytest.mark.parametrize("device", ["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_atomic_sums_keep_them(tmp_path, device):
    args = EXPONENTS, np.arange(len(EXPONENTS)) % 4
    port = Compiled(tmp_path, weights, "cuda", args)
    assert re.search(r"(atomic|block)_add\(&", port.port.body)
    assert (port.load() if device == "gpu" else emulate(port)).agrees_on(*args), port.reason


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["cuda", "numba-cuda"])
def test_a_compiled_port_keeps_them_on_a_gpu(tmp_path, target):
    port = Compiled(tmp_path, round_trip, target, (EXPONENTS,)).load()
    assert port.agrees_on(EXPONENTS), port.reason


@pytest.mark.gpu
def test_a_cupy_port_keeps_them_while_the_programs_own_cupy_flushes():
    def own_code_flushes():
        return not cupy.exp(cupy.asarray(EXPONENTS)).any()

    assert own_code_flushes()
    Ported(round_trip, (EXPONENTS,)).agrees_on(EXPONENTS, rtol=1e-4)
    assert own_code_flushes()
    with subnormals.keeping_subnormals():
        assert not own_code_flushes()


@pytest.mark.gpu
def test_a_cupy_port_keeps_them_while_it_streams():
    many = np.tile(EXPONENTS, 2048)
    with room_for(many.nbytes // 2):
        assert Ported(round_trip, (many,))(many)[1] == len(many)
