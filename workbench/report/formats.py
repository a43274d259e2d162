"""The report formats by name. A renderer is imported only when it is asked for."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.record.findings import Findings
    from workbench.record.store import Run

FORMATS = {
    "text": "workbench.report.text:render_text",
    "json": "workbench.report.json_report:render_json",
    "md": "workbench.report.markdown:render_markdown",
    "html": "workbench.report.html:render_html",
    "speedscope": "workbench.report.speedscope:render_speedscope",
    "trace": "workbench.report.perfetto:render_trace",
}


def render(findings: "Findings", run: "Run", format: str) -> str:
    from workbench.report.contents import Contents

    return pkgutil.resolve_name(FORMATS[format])(Contents(findings, run))
