"""From a word to its characters and back, through the table of `runtime.spellings`."""

from ports import ir
from ports.front import arrays, scalars
from ports.front.builder import PROLOGUE, Builder
from ports.front.layouts import CHARACTER
from ports.front.values import Array, Unsupported, Word
from ports.ir import sizes
from ports.runtime import spellings

LONGEST_STRING = 2**28


def _table(b: Builder) -> ir.Buffer:
    if not b.on_cpu:
        raise Unsupported("only a `cpu` port keeps the strings that it builds, or looks into them")
    if b.objects() not in b.strings:
        length = ir.Const(spellings.SPELLINGS_LENGTH)
        table = b.strings[b.objects()] = b.buffer("spellings", CHARACTER, (length,))
        table.is_reserve = True
        made = ir.MethodCall(b.objects(), "spellings", (ir.Symbol("runtime", "Spellings"),))
        b.emit(ir.Host, (table,), made, depth=PROLOGUE)
    return b.strings[b.objects()]


def _entry(b: Builder, first: int, offset: ir.Expr = ir.ZERO) -> ir.Expr:
    return scalars.cast(ir.Load(_table(b), (sizes.add(ir.Const(first), offset),)), ir.INT)


def codes_of(b: Builder, word: Word) -> Array:
    """It falls back for a class or a member of an enum."""
    # After a failed check it may be any number, and must still be in bounds.
    at = b.let(
        "word", ir.Op("bitwise_and", (word.code, ir.Const(spellings.MOST_WORDS - 1)), ir.INT)
    )
    table, start = _table(b), b.let("start", _entry(b, spellings.WORD_STARTS, at))
    length = b.let("length", _entry(b, spellings.WORD_LENGTHS, at))
    is_string = sizes.at_most(length, ir.Const(LONGEST_STRING))
    length = b.data_symbol("length", ir.Op("ensure", (length, is_string), ir.INT))
    b.scopes[-1].facts.append(sizes.at_most(ir.ZERO, length))
    return Array((length,), CHARACTER, lambda i: ir.Load(table, (sizes.add(start, *i),)), table)


def word_for(b: Builder, codes: Array) -> Word:
    table, codes = _table(b), arrays.complete(b, codes)
    top, counter = b.let("top", _entry(b, spellings.AT_TOP)), b.program.variable("i")
    fits = sizes.below(sizes.add(top, codes.shape[0]), table.shape[0])
    length = b.let("length", ir.Op("ensure", (codes.shape[0], fits), ir.INT))
    store = ir.Store(table, (sizes.add(top, counter),), codes.at((counter,)), origin=b.origin)
    b.emit(ir.For, counter, ir.ZERO, length, (store,))
    # The runtime's function takes all of the table. A load from anywhere stands for that.
    found = ir.Op("word_at_top", (ir.Load(table, (_entry(b, spellings.AT_TOP),)), length), ir.INT)
    b.emit(ir.Store, table, (ir.Const(spellings.AT_NEWEST),), scalars.cast(found, CHARACTER))
    return Word(b.let("word", _entry(b, spellings.AT_NEWEST)))
