"""A profile's stacks as a tree, for flame graphs and caller views."""

from collections import Counter
from dataclasses import dataclass, field

from workbench.record.profile import Frame, Profile


@dataclass
class CallNode:
    name: str
    file: str = ""
    line: int = 0  # the first that was seen
    library: str | None = None
    total_s: float = 0.0
    children: dict[tuple[str, str], "CallNode"] = field(default_factory=dict)

    @property
    def self_s(self) -> float:
        return max(0.0, self.total_s - sum(child.total_s for child in self.children.values()))

    def widest_first(self) -> list["CallNode"]:
        return sorted(self.children.values(), key=lambda child: (-child.total_s, child.name))


def stack_seconds(
    profile: Profile, during: tuple[float, float] | None = None
) -> dict[str, Counter[int]]:
    """Time by stack, for each thread under its label."""
    by_thread: dict[str, Counter[int]] = {}
    for window in profile.windows:
        if during is None or (window.end_s > during[0] and window.start_s < during[1]):
            for thread in window.threads:
                rank = "" if thread.rank is None else f"rank {thread.rank} "
                label = f"{rank}pid {thread.pid} {thread.thread}".strip()
                seconds = by_thread.setdefault(label, Counter())
                seconds.update(thread.seconds)
                # Idle helper threads would drown the rest, but the main thread's waits are news.
                seconds.update(thread.waiting_s if thread.role == "main" else {})
    return {label: seconds for label, seconds in by_thread.items() if seconds}


def call_tree(
    profile: Profile,
    during: tuple[float, float] | None = None,
    *,
    by_thread: bool = False,
    fold_libraries: bool = True,
) -> CallNode:
    """Folding keeps, of each run of library frames, the one that the user's code called."""
    root = CallNode("all")
    for label, seconds_by_stack in stack_seconds(profile, during).items():
        top = [Frame(label, "", 0)] if by_thread else []
        for stack, seconds in seconds_by_stack.items():
            frames = [profile.frames[index] for index in profile.stacks[stack]]
            node = root
            node.total_s += seconds
            for frame in top + (_folded(frames) if fold_libraries else frames):
                key = (frame.file, frame.name)
                if key not in node.children:
                    node.children[key] = CallNode(frame.name, frame.file, frame.line, frame.library)
                node = node.children[key]
                node.total_s += seconds
    return root


def _folded(frames: list[Frame]) -> list[Frame]:
    return [
        frame
        for index, frame in enumerate(frames)
        if frame.library is None or index == 0 or frames[index - 1].library is None
    ]
