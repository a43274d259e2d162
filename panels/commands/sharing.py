"""Get text out of the terminal: to the clipboard, or into a new file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from panels.host import Host
from panels.screens.dialogs import BACK, Choice, Notice, Option, Prompt
from workbench.errors import WorkbenchError
from workbench.report.formats import render

REPORTS = {
    "h": ("html", "report.html", "HTML: one file to send to a colleague"),
    "m": ("md", "report.md", "Markdown: for a pull request"),
    "t": ("text", "report.txt", "Text"),
    "j": ("json", "report.json", "JSON"),
    "s": ("speedscope", "profile.speedscope.json", "The samples, for speedscope"),
    "p": ("trace", "trace.json", "The timeline, for Perfetto"),
}


def share(app: Host, text: str, file_name: str, copy: bool) -> None:
    try:
        shareable = app.session.shareable(text, file_name)
    except WorkbenchError as refusal:
        app.push_screen(Notice("Not shared", str(refusal)))
        return
    if copy:
        _copy(app, shareable, file_name)
    else:
        save(app, file_name, lambda: shareable)


def _copy(app: Host, text: str, file_name: str) -> None:
    """OSC 52 reaches the laptop through SSH, but the terminal never says whether it took it."""
    app.copy_to_clipboard(text.encode(errors="replace").decode())  # a patch need not be UTF-8
    app.push_screen(
        Choice(
            "Sent to your terminal's clipboard",
            "Some terminals ignore this, and tmux needs `set -g set-clipboard on`.",
            Option("s", "Save it to a file as well", partial(save, app, file_name, lambda: text)),
            start=BACK,
        )
    )


def save(app: Host, suggested: str, make: Callable[[], str]) -> None:
    def write(path: Path) -> str:
        text = make()
        if path.exists():
            raise WorkbenchError(f"{path} is there already, and was left alone. Choose a new name.")
        path.write_text(text, encoding="utf-8", errors="surrogateescape", newline="")
        return f"Saved {path}"

    ask_for_file(app, suggested, write)


def ask_for_file(app: Host, suggested: str, write: Callable[[Path], str]) -> None:
    def start(name: str) -> None:
        app.perform("Saving", lambda _: write(Path(name).expanduser()), app.notify)

    app.push_screen(Prompt("Save", "Name a new file:", start, suggested))


def export_report(app: Host) -> None:
    def report(format: str) -> str:
        return render(app.session.whole_findings(), app.session.run, format)

    options = [
        Option(key, label, partial(save, app, name, partial(report, format)))
        for key, (format, name, label) in REPORTS.items()
    ]
    app.push_screen(Choice("Export a report", "In which format?", *options))
