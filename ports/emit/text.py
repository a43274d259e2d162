"""What the printers share: indented lines, operator precedence, and a kernel's parameters."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ports import ir
from ports.ir import walk

WIDTH = 100
NO_BREAK = "\0"  # stands for a space at which `Lines.wrap` may not end a line
# Loosest first. Python and C differ on the bitwise operators, so those always get brackets.
CHOICE, OR, AND, NOT, COMPARISON, BITS, SUM, PRODUCT, UNARY, ATOM = range(10)
INFIX = {
    "add": ("+", SUM), "subtract": ("-", SUM), "multiply": ("*", PRODUCT), "divide": ("/", PRODUCT),
    "less": ("<", COMPARISON), "less_equal": ("<=", COMPARISON), "equal": ("==", COMPARISON),
    "greater": (">", COMPARISON), "greater_equal": (">=", COMPARISON),
    "not_equal": ("!=", COMPARISON), "modulo": ("%", PRODUCT),
    "bitwise_and": ("&", BITS), "bitwise_or": ("|", BITS), "bitwise_xor": ("^", BITS),
    "left_shift": ("<<", BITS), "right_shift": (">>", BITS),
}  # fmt: skip


@dataclass(frozen=True)
class Code:
    text: str
    precedence: int = ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def infix(left: Code, symbol: str, right: Code, precedence: int) -> Code:
    """Brackets keep the IR's order of evaluation, which decides how floats round."""
    if precedence in (COMPARISON, BITS):
        tight = SUM if precedence == COMPARISON else UNARY
        return Code(f"{left.within(tight)} {symbol} {right.within(tight)}", precedence)
    return Code(f"{left.within(precedence)} {symbol} {right.within(precedence + 1)}", precedence)


def call(name: str, *args: Code | str) -> Code:
    return Code(f"{name}({', '.join(a if isinstance(a, str) else a.text for a in args)})")


class Lines:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0

    def add(self, text: str = "") -> None:
        self.lines.append("    " * self.depth + text if text else "")

    def fits(self, text: str) -> bool:
        return 4 * self.depth + len(text) <= WIDTH

    def wrap(self, text: str, first: str = "", later: str = "    ") -> None:
        """Breaks at spaces, so only for text in which a line may end at any of them."""
        room = max(WIDTH - 4 * self.depth, 60)
        wrapper = textwrap.TextWrapper(room, first, later)
        wrapper.break_long_words = wrapper.break_on_hyphens = False
        for line in wrapper.wrap(text):
            self.add(line.replace(NO_BREAK, " "))

    @contextmanager
    def indented(self) -> Iterator[None]:
        self.depth += 1
        yield
        self.depth -= 1

    def text(self) -> str:
        return "\n".join(self.lines)


def loop_comment(loop: ir.For) -> str:
    if loop.by_blocks:
        return f"Line {loop.origin.line}: {loop.note}."
    if loop.parallel:
        what = "the elements" if loop.implicit else "the iterations"
        return f"Line {loop.origin.line}: threads share {what}{', ' * bool(loop.note)}{loop.note}."
    return (
        f"Line {loop.origin.line} runs in order: {loop.note}."
        if loop.note and not loop.implicit
        else ""
    )


def parameters(body: ir.Block, with_shapes: bool = False) -> list[ir.Buffer | ir.Var]:
    """What a kernel takes from the host: its arrays, and then its numbers."""
    own = walk.declared(body)
    buffers = sorted(walk.used_buffers(body) - own, key=lambda buffer: buffer.name)
    numbers = walk.read_variables(body) | walk.assigned(body)
    if with_shapes:
        numbers |= walk.variables(
            *(size for buffer in walk.used_buffers(body) for size in buffer.shape[1:])
        )
    return [*buffers, *sorted(numbers - own, key=lambda var: var.name)]


def stands_for_host(kernel: ir.Kernel) -> bool:
    """Whether a CPU kernel has taken in statements of the host's."""
    return walk.needs_python(kernel.body) or bool(kernel.body[1:] and not kernel.chunk)


def waits(body: ir.Block) -> bool:
    """Whether a GPU kernel's threads wait for one another."""
    return any(name.startswith("team_") for name in walk.operations(body))


def takes_steps(body: ir.Block) -> bool:
    """Whether they do so after each of many short steps."""
    loops = [s for s in body if isinstance(s, ir.While | ir.For) and not walk.is_parallel(s)]
    shared = filter(walk.is_parallel, walk.statements(loops))
    long = any(isinstance(s, ir.For) and not s.parallel and s.note for s in walk.statements(shared))
    return waits(tuple(loops)) and not long


def launch_options(body: ir.Block) -> list[str]:
    return ["waits=True"] * waits(body) + ["steps=True"] * takes_steps(body)
