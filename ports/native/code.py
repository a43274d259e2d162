"""The C of one function as it is written: its lines, its variables and the references in hand."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count


class Untranslatable(Exception):
    """The function stays with the interpreter."""

    def __init__(self, line: int, what: str) -> None:
        super().__init__(f"{what} is not translated")
        self.line = line


@dataclass(frozen=True)
class Operand:
    text: str
    is_owned: bool = False  # whatever uses it has to drop its reference

    @property
    def borrowed(self) -> "Operand":
        return Operand(self.text)


@dataclass(eq=False)
class Held(ast.expr):
    operand: Operand  # a part of an expression that has been evaluated


@dataclass(frozen=True)
class Variable:
    slot: str
    is_cell: bool = False


class Tables:
    """What all of a port's functions share. A constant is a Python expression of the port's."""

    def __init__(self) -> None:
        self.constants: dict[object, tuple[int, str]] = {}
        self.names: dict[tuple[str, str], int] = {}
        self.sites = 0
        # What names seem to mean. These only choose between ways to the same result.
        self.small: dict[str, tuple[int, ast.FunctionDef, frozenset[str]]] = {}  # with builtins
        self.modules: set[str] = set()
        self.computed = {"shape", "T", "real", "imag"}  # attributes, with the program's properties

    def constant(self, text: str, key: object = None) -> Operand:
        at, _ = self.constants.setdefault(key or text, (len(self.constants), text))
        return Operand(f"K[{at}]")

    def site(self) -> str:
        self.sites += 1
        return f"&S[{self.sites - 1}]"

    def name(self, text: str, home: str = "") -> str:
        """Each `home` has its own note of where the name was last found."""
        return f"&N[{self.names.setdefault((text, home), len(self.names))}]"


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: list[str] = []
        self.endings: list[str] = []
        self.on_error = "failure"
        self._held: list[str] = []
        self._numbers, self._depth = count(1), 1

    def fresh(self, stem: str) -> str:
        return f"{stem if stem.isascii() else 'v'}_{next(self._numbers)}"

    def emit(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    def place(self, label: str) -> None:
        self.emit(f"{label}:;")

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.emit(f"{opening} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.emit("}")

    @contextmanager
    def guessed(self, guess: str) -> Iterator[None]:
        """The block is the full way, for when the guess is wrong."""
        held, end = [*self._held], self.fresh("sure")
        with self.block(""):
            self.emit(f"__label__ slow; {guess};")
            at = len(self.lines) - 1
            self.emit(f"goto {end}; slow:;")
            yield
        self.lines[at] += "".join(f" drop({each});" for each in held if each not in self._held)
        self.place(end)

    def slot(self, stem: str, kind: str = "V", first: str = "Unset", part: str = "") -> str:
        """A variable whose reference, or that of its `part`, is dropped when the function ends."""
        self.declarations.append(f"{kind} {(name := self.fresh(stem))} = {first};")
        self.endings.append(f"drop({name}{part});")
        return name

    def fail_if(self, test: str) -> None:
        drops = "".join(f"release({each}); " for each in self._held)
        jump = f"goto {self.on_error};"
        self.emit(f"if ({test}) " + (f"{{ {drops}{jump} }}" if drops else jump))

    def hold(self, text: str) -> Operand:
        self._held.append(text)
        return Operand(text, True)

    def give(self, *operands: Operand) -> int:
        """Hands their references to an operation. The bits say which have one."""
        for operand in operands:
            if operand.is_owned:
                self._held.remove(operand.text)
        return sum(operand.is_owned << at for at, operand in enumerate(operands))

    def taken(self, operand: Operand) -> str:
        """With a reference, for something that keeps it."""
        return operand.text if self.give(operand) else f"keep({operand.text})"

    def drop(self, *operands: Operand) -> None:
        for operand in operands:
            if self.give(operand):
                self.emit(f"drop({operand.text});")

    def own(self, operand: Operand) -> Operand:
        return operand if operand.is_owned else self.value(f"keep({operand.text})", False)

    def value(self, text: str, may_fail: bool = True) -> Operand:
        self.emit(f"V {(name := self.fresh('t'))} = {text};")
        if may_fail:
            self.fail_if(f"failed({name})")
        return self.hold(name)

    def answer(self, text: str) -> str:
        """Of an operation that gives 1 or 0, or -1 if it fails."""
        self.emit(f"int {(name := self.fresh('is'))} = {text};")
        self.fail_if(f"RARE({name} < 0)")
        return name

    def do(self, text: str) -> None:
        self.fail_if(f"RARE({text})")


def listed(operands: Sequence[Operand]) -> str:
    """As a pointer and a count."""
    texts = ", ".join(operand.text for operand in operands)
    return f"(V[]){{{texts}}}, {len(operands)}" if operands else "NULL, 0"
