"""Prints the formula for a port's peak memory."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce

from ports import ir
from ports.emit.python import Imports, PythonPrinter
from ports.emit.text import PRODUCT, Code
from ports.schedule.memory.peak import Bytes

Speller = Callable[[ir.Var | ir.Buffer], str]  # gives the code that reaches an input


def formula(peaks: Sequence[Bytes], spell: Speller) -> str:
    """Such as `8 * a.size + max(8 * a.size, 16 * a.shape[0] * k)`."""
    printer, common = _FormulaPrinter(spell), reduce(operator.and_, peaks)
    rest = ", ".join(printer.total(peak - common) for peak in peaks)
    return " + ".join(filter(None, [printer.total(common), f"max({rest})" * (len(peaks) > 1)]))


class _FormulaPrinter(PythonPrinter):
    def __init__(self, spell: Speller) -> None:
        super().__init__(Imports())
        self._spell = spell

    def expr(self, expr: ir.Expr) -> Code:
        match expr:
            case ir.Size(ir.Whole(buffer), axis):
                return Code(f"{self._spell(buffer)}.shape[{axis}]")
            case ir.Var():
                return Code(self._spell(expr))
            case ir.Const(value):
                return super().expr(ir.Const(value, ir.FLOAT))
        return super().expr(expr)

    def total(self, size: Bytes) -> str:
        terms = sorted(size.items(), key=lambda term: -len(term[0]))
        return " + ".join(self._term(*term) for term in terms)

    def _term(self, lengths: tuple[ir.Expr, ...], count: int) -> str:
        left, factors = Counter(lengths), [str(count)] * (count != 1 or not lengths)
        for array in (length.array for length in lengths if isinstance(length, ir.Size)):
            axes = Counter[ir.Expr](ir.Size(array, at) for at in range(len(array.buffer.shape)))
            if axes <= left:
                left -= axes
                factors.append(f"{self._spell(array.buffer)}.size")
        return " * ".join([*factors, *(self.expr(n).within(PRODUCT + 1) for n in left.elements())])
