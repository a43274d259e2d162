"""How often each statement ran and what it cost, by the short replay and the profile."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ports.facts import Executed, Observation
from ports.outline.scopes import blocks_of
from ports.source import liveness
from ports.source.project import Project, SourceFile, last_line

Statements = Sequence[ast.stmt]
# Leaving one of these out would change the meaning of the rest of its function.
_FAR_REACHING = ast.Global | ast.Nonlocal | ast.Yield | ast.YieldFrom | ast.Await
_ENDING = ("sys.exit", "builtins.exit", "builtins.quit", "os._exit", "os.abort")


@dataclass(frozen=True)
class Exit:
    """A block that an island may leave to the host."""

    node: ast.AST  # as `front.exits` knows it
    file: str
    block: Statements
    entries: int
    is_fatal: bool  # it never ran, and would raise, so it matters little what reaching it wastes


class Observed:
    def __init__(
        self, project: Project, observation: Observation, file: str, region: Statements
    ) -> None:
        self._project, self._line_shares = project, observation.line_shares
        self._executed = {(s.file, s.line, s.column): s for s in observation.statements}
        self._total_s = self.seconds(file, region)

    def of(self, file: str, node: ast.stmt) -> Executed | None:
        return self._executed.get((file, node.lineno, node.col_offset))

    def entries(self, file: str, node: ast.stmt) -> int:
        return executed.entries if (executed := self.of(file, node)) else 0

    def seconds(self, file: str, run: Statements) -> float:
        return sum(executed.seconds for node in run if (executed := self.of(file, node)))

    def share(self, file: str, run: Statements) -> float:
        """By the profile if there is one, since the replay cut the loops short."""
        if not self._line_shares:
            return min(1.0, self.seconds(file, run) / (self._total_s or 1.0))
        lines = {line for node in run for line in range(node.lineno, last_line(node) + 1)}
        return min(1.0, sum(self._line_shares.get((file, line), 0.0) for line in lines))

    def own_share(self, file: str, node: ast.stmt) -> float:
        """Without the blocks in it, and the user's functions that it calls."""
        own = self.share(file, [node]) - sum(self.share(file, each) for each in blocks_of(node))
        executed = self.of(file, node)
        for callee_file, line in executed.callees if executed else ():
            callee = self._project[callee_file].function_at(line)
            own -= self.share(callee_file, callee[1].body) if callee else 0.0
        return max(0.0, own)

    def exits_round(self, file: str, line: int) -> Iterator[Exit]:
        """The conditional blocks that hold that line in its function, and that were reached."""
        source = self._project.get(file)
        for node in statements_holding(source, line) if source else ():
            if source is None or not self.entries(file, node):
                return
            if isinstance(node, ast.Try) and node.lineno == line and not node.finalbody:
                handling = [each for handler in node.handlers for each in handler.body]
                entries = sum(self.entries(file, handler.body[0]) for handler in node.handlers)
                if _may_be_left_out(handling):
                    yield Exit(node.handlers[0], file, handling, entries, False)
            for block in _conditional_blocks(node):
                if block[0].lineno <= line <= last_line(block[-1]) and _may_be_left_out(block):
                    entries = self.entries(file, block[0])
                    is_fatal = not entries and _ends_program(source, block[-1])
                    yield Exit(block[0], file, block, entries, is_fatal)


def statements_holding(source: SourceFile, line: int) -> list[ast.stmt]:
    """Those of the innermost function on that line, outermost first."""
    found = source.function_at(line)
    nodes = liveness.in_scope((found[1] if found else source.tree).body)
    return [n for n in nodes if isinstance(n, ast.stmt) and n.lineno <= line <= last_line(n)]


def _conditional_blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    blocks = blocks_of(node)
    return blocks if isinstance(node, ast.If) else blocks[1:] * isinstance(node, liveness.Loop)


def _may_be_left_out(block: Statements) -> bool:
    return not any(isinstance(node, _FAR_REACHING) for node in liveness.in_scope(block))


def _ends_program(source: SourceFile, node: ast.stmt) -> bool:
    match node:
        case ast.Expr(ast.Call(function)):
            return source.dotted_name(function) in _ENDING
    return isinstance(node, ast.Raise)
