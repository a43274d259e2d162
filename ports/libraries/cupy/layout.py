"""Move the user's rewritten statements into the port, with their comments."""

from collections.abc import Sequence

import libcst as cst
from libcst import matchers

# Stands in a `with` statement for a pool that the port does not start.
NO_POOL = "__no_pool__"


def parse_block(text: str, indent: str) -> list[cst.BaseStatement]:
    """Statements that stood at `indent`, ready to be printed at any depth."""
    module = cst.parse_module(f"if True:\n{text}\n" if indent else f"{text}\n").visit(_Tidy())
    if indent:
        return list(cst.ensure_type(module.body[0], cst.If).body.body)  # type: ignore[arg-type]
    first, *rest = module.body
    return [first.with_changes(leading_lines=module.header), *rest]


def renamed(
    function: cst.BaseStatement, name: str, parameters: Sequence[str] | None = None
) -> cst.FunctionDef:
    """A `def` under another name, perhaps with plain `parameters` in place of its own."""
    definition = cst.ensure_type(function, cst.FunctionDef).with_changes(name=cst.Name(name))
    if parameters is None:
        return definition
    plain = cst.Parameters([cst.Param(cst.Name(parameter)) for parameter in parameters])
    return definition.with_changes(params=plain, whitespace_before_params=cst.SimpleWhitespace(""))


def printed(statements: Sequence[cst.BaseStatement], depth: int) -> str:
    """The statements' text, indented `depth` levels. Strings that span lines keep their value."""
    for _ in range(depth):
        statements = [cst.If(cst.Name("True"), cst.IndentedBlock(statements))]
    text = "".join(map(cst.Module([]).code_for_node, statements))
    return text.split("\n", depth)[-1].strip("\n")


class _Tidy(cst.CSTTransformer):
    """Drop what the port has no use for: annotations, pools, and `pass` left by imports."""

    def leave_EmptyLine(
        self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
    ) -> cst.EmptyLine:
        return cst.EmptyLine(indent=bool(updated_node.comment), comment=updated_node.comment)

    def leave_Param(self, original_node: cst.Param, updated_node: cst.Param) -> cst.Param:
        tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
        equal = tight if updated_node.default else cst.MaybeSentinel.DEFAULT
        return updated_node.with_changes(annotation=None, equal=equal)

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        return updated_node.with_changes(returns=None)

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        idle = matchers.SimpleStatementLine([matchers.Pass()], leading_lines=[])
        body = [line for line in updated_node.body if not matchers.matches(line, idle)]
        return updated_node.with_changes(indent=None, body=body)

    def leave_With(
        self, original_node: cst.With, updated_node: cst.With
    ) -> cst.With | cst.FlattenSentinel[cst.BaseStatement]:
        no_pool = matchers.WithItem(matchers.Name(NO_POOL))
        if not matchers.matches(updated_node.items[0], no_pool):
            return updated_node
        suite = updated_node.body
        if isinstance(suite, cst.SimpleStatementSuite):
            suite = cst.IndentedBlock([cst.SimpleStatementLine(suite.body)])
        first, *rest = cst.ensure_type(suite, cst.IndentedBlock).body
        note = cst.EmptyLine(
            comment=cst.Comment("# One GPU takes the place of the pool's workers.")
        )
        above = [*updated_node.leading_lines, note, *getattr(first, "leading_lines", ())]
        return cst.FlattenSentinel([first.with_changes(leading_lines=above), *rest])
