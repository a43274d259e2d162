"""Complex variables as pairs of reals, for targets that have no complex numbers."""

from dataclasses import replace

from ports import ir
from ports.ir import folds, walk
from ports.ir.nodes import Block, Const, Expr, Op, Statement, Var
from ports.ir.program import Program


def as_real_pairs(program: Program, body: Block) -> Block:
    """Raises `NotImplementedError` for complex inputs, and for all but plain arithmetic."""
    taken = (walk.used_buffers(body) | walk.read_variables(body)) - walk.declared(body)
    if names := sorted(item.name for item in taken if folds.is_complex(item.dtype)):
        raise NotImplementedError(f"this target cannot take complex numbers, such as `{names[0]}`")
    return walk.map_statements(body, _Splitter(program).statements)


class _Splitter:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._parts: dict[Var, tuple[Var, Var]] = {}

    def statements(self, statement: Statement) -> list[Statement]:
        if not (
            isinstance(statement, ir.Let | ir.Assign) and folds.is_complex(statement.var.dtype)
        ):
            return [walk.with_expressions(statement, self._real)]
        real_var, imag_var = self._variables(statement.var)
        real, imag = self._pair(statement.value)
        done: list[Statement] = []
        if isinstance(statement, ir.Assign):  # the imaginary part may need the old real part
            held = self._program.variable("next_real", real_var.dtype)
            done.append(ir.Let(held, real, origin=statement.origin))
            real = held
        done.append(replace(statement, var=imag_var, value=imag))
        return [*done, replace(statement, var=real_var, value=real)]

    def _variables(self, var: Var) -> tuple[Var, Var]:
        if var not in self._parts:
            name, part = self._program.names.wanted[var.name], folds.PART_TYPES[var.dtype]
            new = self._program.variable
            self._parts[var] = new(f"{name}_real", part), new(f"{name}_imag", part)
        return self._parts[var]

    def _real(self, expr: Expr) -> Expr:
        """A real-valued expression, without the complex ones inside it."""
        if not isinstance(expr, Op) or not any(folds.is_complex(arg.dtype) for arg in expr.args):
            return walk.with_operands(expr, self._real)
        if expr.name in ("real", "imag"):
            return self._pair(expr.args[0])[expr.name == "imag"]
        if expr.name == "absolute":
            return Op("hypot", self._pair(expr.args[0]), expr.dtype)
        raise NotImplementedError(f"this target has no complex {expr.name}")

    def _pair(self, expr: Expr) -> tuple[Expr, Expr]:
        part = folds.PART_TYPES[expr.dtype]

        def op(name: str, *args: Expr) -> Op:
            return Op(name, args, part)

        match expr:
            case Const(value):
                return Const(complex(value).real, part), Const(complex(value).imag, part)
            case Var():
                return self._variables(expr)
            case Op("complex", (real, imag)):
                return self._real(real), self._real(imag)
            case Op("cast", (number,)) if not folds.is_complex(number.dtype):
                return op("cast", self._real(number)), Const(0.0, part)
            case Op("add" | "subtract" as name, (left, right)):
                (a, b), (c, d) = self._pair(left), self._pair(right)
                return op(name, a, c), op(name, b, d)
            case Op("multiply" | "square", args):
                (a, b), (c, d) = self._pair(args[0]), self._pair(args[-1])
                real = op("subtract", op("multiply", a, c), op("multiply", b, d))
                return real, op("add", op("multiply", a, d), op("multiply", b, c))
        raise NotImplementedError(f"this target has no complex {getattr(expr, 'name', 'arrays')}")
