"""NPBench's kernels, as its own `bench_info` describes them."""

import importlib.util
import json
import runpy
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Kernel:
    name: str
    folder: Path
    info: dict[str, Any]

    @property
    def function(self) -> str:
        return self.info["func_name"]

    def implementation(self, framework: str) -> Path:
        return self.folder / f"{self.info['module_name']}_{framework}.py"

    def original(self) -> Any:
        return import_file(self.implementation("numpy"))[self.function]

    def data(self, preset: str) -> dict[str, Any]:
        """The preset's parameters and all that the kernel's initialiser makes from them."""
        values = dict(self.info["parameters"][preset])
        if init := self.info.get("init"):
            module = runpy.run_path(str(self.folder / f"{self.info['module_name']}.py"))
            made = module[init["func_name"]](*(values[name] for name in init["input_args"]))
            names = init["output_args"]
            values |= zip(names, made if len(names) > 1 else [made], strict=True)
        return values

    def arguments(self, data: dict[str, Any]) -> list[Any]:
        return [data[name] for name in self.info["input_args"]]

    def stage(self, preset: str, project: Path) -> Path:
        """Lay the kernel out as a user's project, and return the program that calls it once."""
        project.mkdir(parents=True, exist_ok=True)
        source = Path(shutil.copy(self.implementation("numpy"), project))
        lines = [f"from {source.stem} import {self.function}"]
        lines += [f"{name} = {value!r}" for name, value in self.info["parameters"][preset].items()]
        if init := self.info.get("init"):
            shutil.copy(self.folder / f"{self.info['module_name']}.py", project / "inputs.py")
            made, given = ", ".join(init["output_args"]), ", ".join(init["input_args"])
            lines += ["import inputs", f"{made} = inputs.{init['func_name']}({given})"]
        lines.append(f"{self.function}({', '.join(self.info['input_args'])})")
        (project / "app.py").write_text("\n".join(lines) + "\n")
        return project / "app.py"


def load_kernels(checkout: Path) -> dict[str, Kernel]:
    kernels = {}
    for path in sorted((checkout / "bench_info").glob("*.json")):
        info = json.loads(path.read_text())["benchmark"]
        folder = checkout / "npbench" / "benchmarks" / info["relative_path"]
        kernels[path.stem] = Kernel(path.stem, folder, info)
    return kernels


def import_file(path: Path) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)
