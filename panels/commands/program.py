"""Stop, rerun or leave the user's program, and send it input."""

import shlex

from panels.host import Host
from panels.screens.dialogs import BACK, Choice, Option, Prompt


def send_input(app: Host) -> None:
    def send(line: str) -> None:
        app.perform("Sending", lambda _: app.session.send_line(line), lambda _: app.notify("Sent."))

    app.push_screen(Prompt("Input", "Send this line to the program's standard input:", send))


def stop(app: Host) -> None:
    label = _stop_label(app)
    agree = Option("y", label, lambda: app.perform("Stopping", app.session.stop_program))
    app.push_screen(Choice("Stop?", "What has been recorded is kept.", agree, start=BACK))


def _stop_label(app: Host) -> str:
    attached = app.snapshot.findings.info.target.attached
    return "Detach, which ends only the recording" if attached else "Stop it"


def rerun(app: Host) -> None:
    findings = app.snapshot.findings
    target = findings.info.target
    question = (
        f"This records a new run, in {target.cwd}:\n\n"
        f"  {shlex.join([target.python, *target.argv])}\n\n"
        "The program runs for real, and writes its files again. This run is kept."
    )
    label = "Stop it and run it again" if findings.live else "Run it"
    start = Option("y", label, lambda: app.perform("Starting", app.session.rerun, app.exit))
    app.push_screen(Choice("Run the program again?", question, start, start=BACK))


def leave(app: Host) -> None:
    def stop_and_exit() -> None:
        app.perform("Stopping", app.session.stop_program, app.exit)

    if not app.snapshot.findings.live:
        app.exit()
        return
    app.push_screen(
        Choice(
            "The program is still running",
            "If you leave it, the recording goes on, and `gpubench tui RUN` picks it up again.",
            Option("l", "Leave it running, and quit", app.exit),
            Option("s", f"{_stop_label(app)}, and quit", stop_and_exit),
        )
    )
