"""The application: it wires the screens to a session, and computes nothing."""

from functools import partial
from pathlib import Path
from typing import assert_never

from textual.binding import Binding

from panels.commands import checking, patching, program, runs, sharing
from panels.host import Host
from panels.screens import messages
from panels.screens.callers import CallersPage
from panels.screens.dialogs import Dialog, Option
from panels.screens.flame import FlamePage
from panels.screens.gpus import GpusPage
from panels.screens.help import help_for
from panels.screens.messages import Message
from panels.screens.output import OutputPage
from panels.screens.overview import OverviewPage
from panels.screens.page import VIEWS, Page
from panels.screens.palette import Palette
from panels.screens.runs import RunsPage
from panels.screens.timeline import TimelinePage
from panels.screens.trace import TracePage
from panels.session import Session
from workbench.apply.choice import Selection
from workbench.report.phrases import best_kept

# The first uses the terminal's own sixteen colours, so it suits any terminal and sends least.
THEMES = ("ansi-dark", "textual-dark", "textual-light")
# These views lie over the hotspots' pages, which are as they were left when the user returns.
VIEW_PAGES = (FlamePage, CallersPage, TimelinePage, GpusPage, TracePage, OutputPage)


class WorkbenchApp(Host):
    TITLE = "gpubench"
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = sorted(Path(__file__).parent.rglob("*.tcss"))
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        for page in VIEW_PAGES:
            self.install_screen(page(self), page.view)
        self.theme = THEMES[0]
        self.animation_level = "none"

    @property
    def view(self) -> str:
        return self.screen.view if isinstance(self.screen, Page) else VIEWS[0]

    def get_default_screen(self) -> OverviewPage:
        return OverviewPage(self)

    def post(self, message: Message) -> None:
        match message:
            case messages.FindFunction(name):
                checking.find_function(self, name)
            case messages.ShowDuring(during):
                self.show_during(during)
            case messages.ShowPort(hotspot, check):
                checking.show_port(self, hotspot, check)
            case messages.ShowVerdict(hotspot, check):
                checking.show_verdict(self, hotspot, check)
            case messages.WritePort(hotspot, library):
                checking.write_port(self, hotspot, library)
            case messages.RacePorts(hotspot):
                checking.race(self, hotspot)
            case messages.CheckOwnPort(hotspot, reference):
                checking.check_own_port(self, hotspot, reference)
            case messages.Recheck(hotspot, check, then, edit_first, thorough):
                recheck = partial(checking.recheck, self, hotspot, check, then, thorough)
                if edit_first:
                    checking.edit_port(self, check, recheck)
                else:
                    recheck()
            case messages.Inspect(hotspot, check, tool):
                checking.inspect(self, hotspot, check, tool)
            case messages.ShowPatch(selection):
                patching.show(self, selection)
            case messages.ApplyPatch(selection):
                patching.apply(self, selection)
            case messages.UndoPatch():
                patching.undo(self)
            case messages.ExportTest(check, file_name):
                sharing.ask_for_file(self, file_name, partial(self.session.export_test, check))
            case messages.Share(text, file_name, copy):
                sharing.share(self, text, file_name, copy)
            case messages.OpenRun(run):
                self.exit(run)
            case messages.CompareWith(run):
                runs.compare_with(self, run)
            case _:
                assert_never(message)

    def get_key_display(self, binding: Binding) -> str:
        return "enter" if binding.key == "enter" else super().get_key_display(binding)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if isinstance(self.screen, Dialog):
            return False  # keys that were typed ahead must not act behind a dialog
        findings = self.snapshot.findings
        ours = not findings.info.target.attached
        available = {
            "send_input": findings.live and ours,
            "stop_program": findings.live,
            "rerun": ours,
            "review_patch": best_kept(findings) is not None,
            "open_runs": not isinstance(self.screen, RunsPage),
        }
        return available.get(action, True)

    def action_view(self, view: str) -> None:
        if isinstance(self.screen, RunsPage):
            self.pop_screen()
        if view == self.view:
            return
        if view == VIEWS[0]:
            self.pop_screen()
        elif self.view == VIEWS[0]:
            self.push_screen(view)
        else:
            self.switch_screen(view)

    def action_help(self) -> None:
        if isinstance(self.screen, Page):
            self.push_screen(help_for(self.screen))

    def action_find_command(self) -> None:
        if isinstance(page := self.screen, Page):
            run = partial(self.call_later, self.run_action, default_namespace=page)
            commands = [
                Option(self.get_key_display(key), key.tooltip, partial(run, key.action))
                for key in page.described_keys()
            ]
            self.push_screen(Palette(commands))

    def action_next_theme(self) -> None:
        self.theme = THEMES[(THEMES.index(self.theme) + 1) % len(THEMES)]

    def action_review_patch(self) -> None:
        patching.show(self, Selection())

    def action_open_runs(self) -> None:
        runs.show(self)

    def action_export_report(self) -> None:
        sharing.export_report(self)

    def action_send_input(self) -> None:
        program.send_input(self)

    def action_stop_program(self) -> None:
        program.stop(self)

    def action_rerun(self) -> None:
        program.rerun(self)

    async def action_quit(self) -> None:
        program.leave(self)
