"""Run a cell once, in the kernel, and make a run of it."""

import ast
import contextlib
import importlib
import os
import secrets
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from workbench.guest.unpatch import PACKAGE_NAME
from workbench.kernel import state
from workbench.kernel.recording import recording
from workbench.kernel.script import CellScript
from workbench.profile.notebook import write_magics
from workbench.profile.sources import SourceKeeper
from workbench.record.sharing.fingerprints import remember_environment
from workbench.record.store import RUNS_FOLDER, Run
from workbench.record.target import FORMAT, RunInfo, Target

_SWITCHING = "GPUBENCH_PORTS"


class RecordedCell:
    """Making one runs nothing. `obstacle` then says why its run could not be ported, if so."""

    def __init__(self, shell: Any, line: str, body: str, limit_bytes: int) -> None:
        self._shell, self.script = shell, CellScript(shell, line, body)
        self.project, self.run = Path.cwd().resolve(), Run.create()
        self.file = f"{RUNS_FOLDER}/cell.{secrets.token_hex(4)}.ipynb.py"
        self.obstacle: str | None = None
        folder = self.run.path("captures", "cell", "inputs")
        inputs = self.script.inputs(shell.user_ns, shell.user_ns_hidden)
        snapshot = state.Snapshot(shell.user_global_ns, self.script.holds)
        try:
            snapshot.save(inputs, folder, limit_bytes)
        except Exception as error:  # the cell can still be run and profiled
            self.obstacle = f"The cell's inputs cannot be saved, so nothing is ported: {error}."
        self.script.write(self.project / self.file, folder, inputs)
        write_magics(self.project / self.file, self.script.text)
        if not self.obstacle:
            state.save_setting(folder, self.script.places_of(snapshot.codes))
        self._describe()

    def execute(self) -> Any:
        """As IPython would. Returns the value of its last line, and lets its exceptions through."""
        shell, cell = self._shell, self.script.cell
        name = shell.compile.cache(cell.python, cell.number, raw_code=cell.body)
        cell.files.add(name)
        body = shell.transform_ast(shell.compile.ast_parse(cell.python, name)).body
        last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
        statements = shell.compile(ast.Module(body, []), name, "exec")
        value = last and shell.compile(ast.Expression(last.value), name, "eval")
        script = str(self.project / self.file)
        with self._ports_off(), recording(self.run, script, self.script.offsets()):
            exec(statements, shell.user_global_ns, shell.user_ns)
            return value and eval(value, shell.user_global_ns, shell.user_ns)

    def forget_ports(self) -> None:
        """So that the kernel finds the patch's package as it is now."""
        for name in [name for name in sys.modules if PACKAGE_NAME.fullmatch(name.split(".")[0])]:
            del sys.modules[name]
        importlib.invalidate_caches()
        for name in filter(PACKAGE_NAME.fullmatch, list(self._shell.user_ns)):
            with contextlib.suppress(ImportError):
                self._shell.user_ns[name] = importlib.import_module(name)

    @contextlib.contextmanager
    def _ports_off(self) -> Iterator[None]:
        """It is the original that is profiled and ported."""
        packages = (
            m for n, m in list(sys.modules.items()) if PACKAGE_NAME.fullmatch(n.split(".")[-1])
        )
        values = [value for package in packages for value in vars(package).values()]
        switches = [each for each in values if type(each).__name__ == "Switch" and each.on]
        setting, os.environ[_SWITCHING] = os.environ.get(_SWITCHING), "off"
        for switch in switches:
            switch.on = False
        try:
            yield
        finally:
            for switch in switches:
                switch.on = True
            os.environ.pop(_SWITCHING, None)
            os.environ.update({} if setting is None else {_SWITCHING: setting})
            self.forget_ports()

    def _describe(self) -> None:
        target = Target((self.file,), sys.executable, str(self.project), str(self.project))
        info = RunInfo(FORMAT, target, datetime.now(UTC).isoformat())
        if left_out := "; ".join(self.script.left_out):
            info = replace(
                info, notes=(f"These ran in the kernel, but not in checks: {left_out}.",)
            )
        self.run.save_info(info)
        remember_environment(self.run, is_first=True)
        SourceKeeper(self.run, target).keep([self.file])
