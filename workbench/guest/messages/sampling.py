"""What a program that samples itself leaves in the spool folder: a list of these in each file."""

from typing import NamedTuple

Stack = tuple[tuple[str, str, int], ...]  # each frame's name, file and line, root first


class StackTime(NamedTuple):
    pid: int
    thread_id: int
    thread_name: str
    busy: bool
    stack: Stack
    seconds: float
