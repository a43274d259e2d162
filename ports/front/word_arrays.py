"""A vector of strings, as NumPy's `choice` draws it. It can only be read and compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ports import ir
from ports.front import arrays, indexing
from ports.front.inputs import Inputs
from ports.front.values import Array, Items, Pandas, Scalar, Unsupported, Value, Word
from ports.ir import sizes


@dataclass(frozen=True)
class WordArray(Pandas):
    """It takes the ways of pandas' objects, none of which is kept in a list or handed back."""

    inputs: Inputs
    codes: Array

    def _refusal(self, what: str) -> Unsupported:
        return Unsupported(f"{what} is not compiled for an array of strings")

    def subscript(self, key: Value) -> Value:
        b = self.inputs.b
        found = indexing.read(b, self.codes, key)
        if isinstance(found, Scalar):
            return Word(found.expr)
        if (codes := arrays.dense(b, found)).rank > 1:
            raise self._refusal("a second axis")
        return replace(self, codes=arrays.stored(b, "words", codes))

    def length(self) -> Scalar:
        return Scalar(self.codes.shape[0], python=True)

    def items(self) -> Items:
        return Items(ir.ZERO, self.codes.shape[0], lambda at: Word(self.codes.at((at,))))

    def unpacked(self) -> Sequence[Value]:
        if (count := sizes.constant(self.codes.shape[0])) is None:
            return super().unpacked()
        return [Word(self.codes.at((ir.Const(at),))) for at in range(count)]

    def compared(self, name: str, *operands: Value) -> Value:
        sides: list[Value] = []
        for side in map(self.inputs.as_word, operands):
            if name not in ("equal", "not_equal") or not isinstance(side, Word | WordArray):
                raise self._refusal(f"`{name}` with anything but strings")
            sides.append(Scalar(side.code) if isinstance(side, Word) else side.codes)
        return arrays.apply(self.inputs.b, name, *sides)
