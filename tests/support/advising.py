"""Ask for recommendations as the workbench would, with or without samples."""

import ast
import textwrap

from ports.advise.advice import Evidence
from ports.advise.recommend import recommend
from ports.facts import MODULE_LEVEL, Region
from ports.source.project import Project, last_line


def region_named(project, file, function):
    """A function's region, or for "<module>" that of the last loop at module level."""
    source = project[file]
    if function == MODULE_LEVEL:
        loop = [node for node in source.tree.body if isinstance(node, ast.For | ast.While)][-1]
        return Region(file, function, loop.lineno, last_line(loop), "span")
    name, node = next(pair for pair in source.functions if function in (pair[0], pair[1].name))
    return Region(file, name, node.lineno, last_line(node))


def advice_for(source, function="hot", others=None, share=0.9, wall_s=30.0, **sampled):
    """Recommendations for `function` of app.py. With no `sampled` times, all of it is Python's."""
    project = Project({"app.py": textwrap.dedent(source), **(others or {})}.get)
    times = sampled or {"python_s": share * wall_s}
    region = region_named(project, "app.py", function)
    return recommend(project, Evidence(region, share, wall_s, **times))
