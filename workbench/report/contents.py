"""All that a report may draw on. Renderers are given nothing else, and it is already masked."""

from dataclasses import replace
from functools import cached_property

from ports.source.project import Project
from workbench.apply.patch import build_patch
from workbench.errors import WorkbenchError
from workbench.record.findings import Finding, Findings
from workbench.record.sharing.data import check_without_data, quotes_text
from workbench.record.sharing.fingerprints import knows_environment
from workbench.record.sharing.mask import Mask
from workbench.record.store import Run
from workbench.record.trace import GpuTrace
from workbench.trace.findings import read_trace


class Contents:
    """`to_share` is False for what a command prints at its end, for the one who ran it."""

    def __init__(self, findings: Findings, run: Run, *, to_share: bool = True) -> None:
        self._run = run
        self._mask = Mask(run)
        self._sources = run.project()
        if to_share and not knows_environment(run):  # so any string of the program's may be secret
            findings = replace(findings, hotspots=tuple(map(self._unquoted, findings.hotspots)))
        self.findings = self._mask.record(findings)
        self.project = Project(self._source)

    @cached_property
    def trace(self) -> GpuTrace | None:
        return self._mask.record(read_trace(self._run))

    def patch(self) -> str:
        """Against the run's own copy of the sources: a report reads nothing outside the run."""
        try:
            diff = build_patch(self._run, self._run.source_path(".")).diff_to_read
        except WorkbenchError as error:
            raise WorkbenchError(self._mask.text(str(error))) from error
        return self._mask.diff(diff.decode(errors="replace"))

    def _source(self, file: str) -> str | None:
        source = self._sources.get(file)
        return self._mask.code(source.text) if source else None

    def _unquoted(self, finding: Finding) -> Finding:
        checks = (
            check_without_data(check, self._mask, has_facts=finding.facts is not None)
            if quotes_text(check)
            else check
            for check in finding.checks
        )
        return replace(finding, checks=tuple(checks))
