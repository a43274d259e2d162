"""The characters of words, for `cpu` kernels that look into strings and make new ones.

A word is a string's number, and equal strings have the same. One array holds a hash table of all
the words, and their code points. None is ever dropped, so a port that makes too many falls back.
"""

from typing import Any

import numpy as np

from ports.runtime.kernel_lists import reserve

PLAIN_CHARACTERS = 128  # as words, these have their own codes for numbers
MOST_WORDS, NOT_A_STRING = 2**24, 2**32 - 1
AT_WORDS, AT_TOP, AT_NEWEST, WORD_STARTS = range(4)
WORD_LENGTHS = WORD_STARTS + MOST_WORDS
_WORD_SLOTS = WORD_LENGTHS + MOST_WORDS
_WORD_CODES = _WORD_SLOTS + 2 * MOST_WORDS
SPELLINGS_LENGTH = _WORD_CODES + 2**29


def word_at_top(table: Any, length: int) -> Any:
    """The word for the code points that have been written past the last word's."""
    top, mixed, word = np.int64(table[AT_TOP]), np.int64(length), np.int64(table[AT_WORDS])
    if length == 1 and table[top] < PLAIN_CHARACTERS:
        return np.int64(table[top])
    for at in range(top, top + length):
        mixed = (mixed * 1000003 + np.int64(table[at])) & 0xFFFFFFFF
    slot = (mixed * 1640531527 >> 7) % (2 * MOST_WORDS)
    while table[_WORD_SLOTS + slot]:
        other = np.int64(table[_WORD_SLOTS + slot])
        start, same = np.int64(table[WORD_STARTS + other]), 0
        if table[WORD_LENGTHS + other] == length:
            while same < length and table[start + same] == table[top + same]:
                same += 1
            if same == length:
                return other
        slot = (slot + 1) % (2 * MOST_WORDS)
    if word == MOST_WORDS:
        raise MemoryError("the strings need more room than was set aside")
    table[_WORD_SLOTS + slot], table[AT_WORDS], table[AT_TOP] = word, word + 1, top + length
    table[WORD_STARTS + word], table[WORD_LENGTHS + word] = top, length
    return word


class Spellings:
    """The host's side. It starts with the `words` that have been numbered so far."""

    def __init__(self, words: list[Any]) -> None:
        table = self.table = reserve(np.uint32, SPELLINGS_LENGTH)
        plain = np.arange(PLAIN_CHARACTERS)
        table[_WORD_CODES + plain], table[WORD_STARTS + plain] = plain, _WORD_CODES + plain
        table[WORD_LENGTHS + plain] = 1
        table[[AT_WORDS, AT_TOP]] = PLAIN_CHARACTERS, _WORD_CODES + PLAIN_CHARACTERS
        self._known = dict(enumerate(words))
        for word in words[PLAIN_CHARACTERS:]:
            self.number(word)

    def number(self, word: Any) -> int:
        table, number = self.table, int(self.table[AT_WORDS])
        if type(word) is str:
            codes = np.frombuffer(word.encode("utf-32-le", "surrogatepass"), np.uint32)
            table[table[AT_TOP] :][: len(codes)] = codes
            number = int(word_at_top(table, len(codes)))
        else:
            table[AT_WORDS], table[WORD_LENGTHS + number] = number + 1, NOT_A_STRING
        self._known[number] = word
        return number

    def word(self, number: int) -> Any:
        """None for a number that stands in an unused place."""
        table = self.table
        if number not in self._known and 0 <= number < table[AT_WORDS]:
            codes = table[table[WORD_STARTS + number] :][: table[WORD_LENGTHS + number]]
            self._known[number] = str(codes.data, "utf-32-le", "surrogatepass")
        return self._known.get(number)
