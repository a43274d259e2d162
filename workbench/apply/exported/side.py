"""Give the saved calls to the original code, or to the port."""

import ast
import ctypes
import importlib
import importlib.util
import inspect
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from workbench.apply.exported.outcome import leaves
from workbench.apply.exported.source import Module, named

SKIPPED = 77
_SETTERS = {"random": "setstate", "numpy.random": "set_state", "torch": "set_rng_state"}


class Side:
    def __init__(self, folder: Path, project: Path, about: dict[str, Any], is_port: bool) -> None:
        self._folder, self._project, self._about = folder, project, about
        sys.path[:1] = [str(project / root) for root in self._about["roots"]]
        self._modules = {
            name: Module(name, self._path_of(each["file"]), each["package"])
            for name, each in self._about["modules"].items()
        }
        self._home = self._modules[self._about["module"]]
        if main := self._modules.get("__main__"):  # a port may import the script by its name
            sys.modules.setdefault(main.path.stem, main.module)
        self._idle_calls, self._raises = 0, False
        self._port: ModuleType | None
        self._port, self._switch = self._load_port() if is_port else (None, {})

    def outcomes(self) -> Iterator[tuple[str, Any]]:
        files = sorted(self._folder.glob("call-*.pickle"))
        for file in files:
            own, outer = self._load(file)
            self._raises = self._about["raises"][file.stem]
            result = self._call_port(own) if self._port else None
            self._idle_calls += result is None
            for name, value in {
                "the result": (result or self._call_original(own))[0],
                **own,
            }.items():
                if name not in self._about["assigned"]:
                    yield from leaves(value, f"{file.stem}: {name}")
            for module, name in outer:
                if module != self._about["module"] or name not in self._about["assigned"]:
                    yield from leaves(vars(sys.modules[module]).get(name), f"{file.stem}: {name}")
        if self._port and self._about["mode"] != "accelerator" and self._idle_calls == len(files):
            sys.exit("The port fell back to the original code on every call.")

    def _load(self, file: Path) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        modules = self._modules

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, reference: Any) -> Any:
                kind, *details = reference
                if kind != "nested":
                    return named(*details) if kind == "named" else None
                module, name, ordinal, closure, defaults = details
                home = modules[module]
                function = home.function(home.codes_named(name)[ordinal], closure)
                function.__defaults__ = defaults
                return function

        with open(file, "rb") as stream:
            load = Unpickler(stream).load
            outer, unset, random_states = load()
            for module, name in [*outer, *unset]:
                modules[module].captured.add(name)
            for (module, name), value in (load() for _ in outer):
                modules[module].namespace[name] = value
            own = load()
        self._home.prepare(self._statements(), *own, *self._about["assigned"])
        for module, state in random_states.items():
            named(module, _SETTERS[module])(state)
        return own, outer

    def _statements(self) -> list[ast.stmt]:
        """The function, or the span: it is known by its switch, or else by its first line."""
        about = self._about
        holder = self._home.definition(about["function"])
        if about["kind"] == "function":
            return [holder]
        nodes = list(ast.walk(holder))
        for node in (node for node in nodes if isinstance(node, ast.If)):
            if f"fast_ports.{about['name']}(" in ast.unparse(node.test):
                return node.orelse or node.body
        for block in (getattr(node, field, None) for node in nodes for field in ("body", "orelse")):
            for at, node in enumerate(block if isinstance(block, list) else ()):
                if ast.unparse(node).partition("\n")[0] == about["opening"]:
                    return list(block or ())[at : at + about["statements"]]
        sys.exit(f"{self._home.path} no longer has `{about['opening']}`. Export the test again.")

    def _call_original(self, own: dict[str, Any]) -> tuple[Any]:
        about, home, statements = self._about, self._home, self._statements()
        try:
            if about["kind"] == "span":
                namespace = {**home.namespace, **own} if own else home.namespace
                home.run(statements, namespace)
                return (tuple(map(namespace.get, about["outputs"])),)
            function, args, options = self._function(own)
            return (function(*args, **options),)
        except Exception as error:
            if not self._raises:  # two sides that fail alike must not pass
                raise
            return (f"raises {type(error).__name__}",)

    def _function(self, own: dict[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
        node: Any = self._statements()[0]
        line = min(each.lineno for each in [node, *node.decorator_list])
        code = next(c for c in self._home.codes_named(node.name) if c.co_firstlineno == line)
        names, rest, more = inspect.getargs(code)
        if lacking := [name for name in names if name not in own]:
            sys.exit(f"{node.name} has a new parameter, {lacking[0]}. Export the test again.")
        args = [own[name] for name in names[: code.co_argcount]] + list(own[rest] if rest else ())
        options = {name: own[name] for name in names[code.co_argcount :]} | own.get(more or "", {})
        function = self._home.function(code, own)
        if self._about["jitted"]:
            function = named("numba", "njit")(function)
        return function, args, options

    def _call_port(self, own: dict[str, Any]) -> tuple[Any] | None:
        """None if it falls back."""
        if self._about["mode"] == "accelerator":
            return None
        entry, home, ran = getattr(self._port, self._switch["entry"]), self._home, list[str]()
        options: dict[str, Any] = {}
        if self._about["mode"] == "user" and self._about["kind"] == "function":
            _, args, options = self._function(own)
        else:
            args = [own[n] if n in own else home.value(n) for n in self._switch["arguments"]]
        if self._switch["outlined"]:
            answers = {"allows": lambda *_: True, "fell_back": lambda *_: None, "ran": ran.append}
            args.insert(0, SimpleNamespace(namespace=home.namespace, **answers))
        try:
            result = entry(*args, **options)
        except Exception as error:
            is_fallback = type(error).__name__ == "Fallback"
            return None if is_fallback else (f"raises {type(error).__name__}",)
        self._idle_calls += self._switch["outlined"] and not ran
        return (result,)

    def _load_port(self) -> tuple[ModuleType, dict[str, Any]]:
        about = self._about
        if about["gpu"] and not _has_gpu():
            _skip("There is no GPU here.")
        if lacking := [name for name in about["requires"] if not importlib.util.find_spec(name)]:
            _skip(f"The port needs {lacking[0]}, which is not installed.")
        for index in self._indexes():
            for node in ast.parse(index.read_bytes()).body:
                keywords = getattr(getattr(node, "value", None), "keywords", ())
                switch = {each.arg: ast.literal_eval(each.value) for each in keywords}
                made_from = switch.get("made_from", {})
                found = [
                    ast.unparse(node).split()[0],
                    switch.get("library"),
                    made_from.get("title"),
                ]
                if found == [about["name"], about["library"], about["title"]]:
                    _import(index, "patch")
                    switch = {"arguments": [], **switch, "outlined": "parts" in made_from}
                    return self._started(
                        importlib.import_module(f"patch.{switch['module']}"), switch
                    )
        return self._started(_import(self._folder / "port.py", "port"), about)

    def _started(
        self, port: ModuleType, switch: dict[str, Any]
    ) -> tuple[ModuleType, dict[str, Any]]:
        if self._about["mode"] == "accelerator":
            getattr(port, switch["entry"])()
        return port, switch

    def _indexes(self) -> Iterator[Path]:
        folders = (folder for module in self._modules.values() for folder in module.path.parents)
        inside = (
            f for f in dict.fromkeys([*folders, self._project]) if f.is_relative_to(self._project)
        )
        return (index for folder in inside for index in folder.glob("fast_ports*/__init__.py"))

    def _path_of(self, file: str) -> Path:
        installed = file.removeprefix("site-packages/")
        roots = map(Path, sys.path) if installed != file else [self._project]
        paths = (root / installed for root in roots)
        return next((p for p in paths if p.is_file()), None) or sys.exit(f"{file} is gone.")


def _import(path: Path, name: str) -> ModuleType:
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _has_gpu() -> bool:
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def _skip(reason: str) -> None:
    print(reason, file=sys.stderr)
    sys.exit(SKIPPED)
