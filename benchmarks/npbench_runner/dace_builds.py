"""python -m benchmarks.npbench_runner.dace_builds CHECKOUT FOLDER [KERNEL ...]

Builds NPBench's annotated DaCe versions for the GPU, into FOLDER/KERNEL. That takes DaCe and nvcc,
but no GPU if DACE_compiler_cuda_cuda_arch names one (90, say). Sizes stay symbolic, so a build
serves every preset. Give FOLDER to the race as `--dace`.
"""

import multiprocessing
import shutil
import sys
from pathlib import Path

from benchmarks.npbench_runner.suite import Kernel, import_file, load_kernels

MOST_BUILD_S = 900


def build(kernel: Kernel, folder: Path) -> None:
    import dace
    from dace.transformation.auto.auto_optimize import auto_optimize

    dace.Config.set("library", "blas", "default_implementation", value="cuBLAS")
    dace.Config.set("compiler", "build_folder_mode", value="production")
    sdfg = import_file(kernel.implementation("dace"))[kernel.function].to_sdfg(simplify=True)
    auto_optimize(sdfg, dace.DeviceType.GPU, use_gpu_storage=True)
    unfinished = folder.with_suffix(".unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    sdfg.build_folder = str(unfinished)
    sdfg.compile(return_program_handle=False)
    sdfg.save(unfinished / "program.sdfgz", compress=True)
    unfinished.rename(folder)


def main(checkout: str, out: str, *names: str) -> None:
    kernels = load_kernels(Path(checkout).resolve())
    for name in names or kernels:
        folder = Path(out).resolve() / name
        if not folder.exists() and kernels[name].implementation("dace").exists():
            # A process for each: a build can crash or never end.
            builder = multiprocessing.Process(target=build, args=(kernels[name], folder))
            builder.start()
            builder.join(MOST_BUILD_S)
            builder.kill()
        print(f"{name}: {'built' if folder.exists() else 'not built'}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
