"""A call tree as a flame graph that hangs from its root, and as callers and callees."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rich.cells import set_cell_size
from rich.text import Text

from workbench import units
from workbench.report.flame import CallNode

Key = tuple[str, str]  # file and function
Path = tuple[Key, ...]  # from the root

USER_COLOURS = ("yellow", "red")
LIBRARY_COLOURS = ("cyan", "green")


@dataclass(frozen=True)
class Block:
    path: Path
    node: CallNode
    left: int
    width: int


def key_of(node: CallNode) -> Key:
    return node.file, node.name


def descend(root: CallNode, path: Path) -> list[CallNode]:
    """The nodes from the root along `path`, as far as the tree has them."""
    nodes = [root]
    for key in path:
        if key not in nodes[-1].children:
            break
        nodes.append(nodes[-1].children[key])
    return nodes


def layout(root: CallNode, zoom: Path, width: int) -> list[list[Block]]:
    """Rows of blocks. The zoomed frame fills the width; frames under a column wide are left out."""
    rows = [[Block(zoom[:n], node, 0, width)] for n, node in enumerate(descend(root, zoom))]
    while below := [child for block in rows[-1] for child in _children(block)]:
        rows.append(below)
    return rows


def _children(parent: Block) -> Iterator[Block]:
    scale, reached_s = parent.width / (parent.node.total_s or 1.0), 0.0
    for child in parent.node.widest_first():
        left = round(reached_s * scale)
        reached_s += child.total_s
        if width := round(reached_s * scale) - left:
            yield Block((*parent.path, key_of(child)), child, parent.left + left, width)


def flame_row(blocks: Sequence[Block], cursor: Path, search: str) -> Text:
    line, reached = Text(), 0
    for block in blocks:
        colours = LIBRARY_COLOURS if block.node.library else USER_COLOURS
        mark, style = "▏", colours[len(block.path) % 2]
        if block.path == cursor:
            mark, style = "▶", "bold"
        elif search and search.lower() in block.node.name.lower():
            mark, style = "*", "magenta"
        line.append(" " * (block.left - reached))
        line.append(set_cell_size(mark + block.node.name, block.width), f"reverse {style}")
        reached = block.left + block.width
    return line


def caption(node: CallNode, root: CallNode) -> str:
    place = f" ({node.file}:{node.line})" if node.file else ""
    share = units.percent(node.total_s / (root.total_s or 1.0))
    return (
        f"{node.name}{place}: {units.seconds(node.total_s)}, {share} of all samples; "
        f"{units.seconds(node.self_s)} in itself"
    )


@dataclass
class Function:
    """One function, wherever in the tree it was called."""

    key: Key
    total_s: float = 0.0
    self_s: float = 0.0
    callers: dict[Key, float] = field(default_factory=lambda: defaultdict(float))
    callees: dict[Key, float] = field(default_factory=lambda: defaultdict(float))


def functions(root: CallNode) -> list[Function]:
    found: dict[Key, Function] = {}
    pending: list[tuple[CallNode, Path]] = [(child, ()) for child in root.children.values()]
    while pending:
        node, above = pending.pop()
        key = key_of(node)
        function = found.setdefault(key, Function(key))
        function.self_s += round(node.self_s, 6)  # less is rounding error
        if key not in above:  # a recursive call's time is already in the outer one's
            function.total_s += node.total_s
            if above:
                function.callers[above[-1]] += node.total_s
                found[above[-1]].callees[key] += node.total_s
        pending += [(child, (*above, key)) for child in node.children.values()]
    return sorted(found.values(), key=lambda function: (-function.total_s, function.key))
