"""A port leaves the rest of the process as it found it."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from tests.support.kernel_ports import Compiled

PROGRAM = """
import os, numba, numpy as np, port

@numba.njit(parallel=True)
def own_total(values):
    total = 0.0
    for i in numba.prange(len(values)):
        total += values[i]
    return total

def by_the_port():
    assert port.squares_cpu(np.full(200_000, 2.0)) == 800_000

def by_the_program():
    assert own_total(np.ones(1000)) == 1000

def in_a_child(work):
    if not (child := os.fork()):
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def squares(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i] * values[i]
    return total


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("port")
    Compiled(folder, squares, "cpu", (np.ones(200_000),)).path.rename(folder / "port.py")

    def run(code):
        command = [sys.executable, "-c", PROGRAM + textwrap.dedent(code)]
        environment = os.environ | {"NUMBA_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
        environment["NUMBA_CACHE_DIR"] = str(folder / "cache")
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=200)

    return run


def test_the_programs_own_parallel_code_works_in_a_child(run):
    run("""
        by_the_port()
        assert len(os.listdir("/proc/self/task")) == 3
        in_a_child(lambda: (by_the_program(), by_the_port()))
        by_the_port()
    """)


@pytest.mark.slow
def test_a_port_works_in_a_child_after_the_programs_own_parallel_code(run):
    run("""
        import importlib
        by_the_program()
        in_a_child(lambda: (importlib.reload(port), by_the_port()))
        numba.set_num_threads(2)
        assert port.chunk_count(10**6, 10**6) == 2
    """)


@pytest.mark.slow
def test_a_port_that_was_cached_under_another_name_still_loads(run):
    load = """
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("{0}", "port.py")
        port = sys.modules["{0}"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(port)
        assert port.squares_cpu(np.ones(3)) == 3
    """
    run(load.format("as_checked"))
    run(load.format("as_imported"))


def test_a_copy_of_a_port_is_loaded_without_readying_the_compiler(run):
    run("by_the_port()")
    run("""
        import shutil, subprocess, sys, tempfile
        with tempfile.TemporaryDirectory() as elsewhere:
            shutil.copy("port.py", elsewhere)
            code = (
                "import sys, numpy, port;"
                "assert port.squares_cpu(numpy.full(200_000, 2.0)) == 800_000;"
                "assert 'numba.np.arraymath' not in sys.modules"
            )
            subprocess.run([sys.executable, "-c", code], cwd=elsewhere, check=True)
    """)


@pytest.mark.slow
def test_chunks_run_though_no_helper_gets_a_core():
    import ctypes

    import numba

    from ports.runtime import kernel_threads

    @numba.njit
    def kernel(chunk, chunks, done):
        done[chunk] += 1

    rows = np.zeros((3, kernel_threads._ROW_WORDS), np.int64)  # with no threads behind them
    for row in rows:
        for semaphore in (kernel_threads._STARTED, kernel_threads._FINISHED):
            ctypes.CDLL(None).sem_init(row[semaphore:].ctypes, 0, 0)
    done, on_threads = np.zeros(4), kernel_threads.on_threads
    numba.njit(lambda rows, *args: on_threads(rows, kernel, args))(rows, 4, done)
    assert list(done) == [1, 1, 1, 1]


@pytest.mark.slow
def test_a_kernel_that_fails_on_another_thread_raises():
    import numba

    from ports.runtime.kernel_threads import on_threads, thread_rows

    @numba.njit
    def kernel(chunk, chunks, failing, done):
        if chunk == failing:
            raise MemoryError
        done[chunk] += 1

    spread = numba.njit(lambda rows, *args: on_threads(rows, kernel, args), nogil=True)
    done = np.zeros(5)
    with pytest.raises(RuntimeError, match="failed on one of its threads"):
        spread(thread_rows(os.getpid()), 5, 0, done)
    spread(thread_rows(os.getpid()), 5, -1, done)
    assert list(done) == [1, 2, 2, 2, 2]
