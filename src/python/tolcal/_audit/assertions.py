"""Whether a value that the test is computing now goes into an assertion.

Arithmetic that looks like a comparison may be a loss, a test of convergence, or something to print.
The source tells them apart. The value is followed through names and returns.
"""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import NamedTuple

from .source import Statement, expression_of, name_called, nodes_at, statement_at, statements_in

IsOurs = Callable[[ast.AST], bool]
ARITHMETIC = ast.Constant, ast.Name, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load
METHODS = {
    "assertLess": ast.Lt,
    "assertLessEqual": ast.Lt,
    "assertGreater": ast.Gt,
    "assertGreaterEqual": ast.Gt,
}


class Assertion(NamedTuple):
    is_yardstick: bool = False  # the value bounds another, and is not itself bounded
    limit: float | None = None  # that the value itself is held under
    is_guard: bool = False  # it raises an error that is no AssertionError, as for a bad argument


class _Fate(NamedTuple):
    is_returned: bool  # or else asserted
    is_bare: bool  # no arithmetic has been done on it
    is_yardstick: bool = False
    limit: ast.expr | None = None
    is_guard: bool = False


def _holds(node: ast.AST, is_ours: IsOurs) -> bool:
    return any(map(is_ours, ast.walk(node)))


def _is_named(names: set[str], node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in names


def _orderings(expression: ast.expr, is_negated: bool) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each has the side that is to be the smaller first."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            kind, left, right = type(node.ops[0]), node.left, node.comparators[0]
        elif isinstance(node, ast.Call) and name_called(node) in METHODS and node.args[1:]:
            kind, (left, right, *_) = METHODS[name_called(node)], node.args
        else:
            continue
        if kind in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
            yield (left, right) if (kind in (ast.Lt, ast.LtE)) != is_negated else (right, left)


def _fails(node: ast.AST) -> bool:
    is_check = name_called(node).startswith(("assert", "fail", "check", "expect"))
    return is_check or isinstance(node, ast.Raise | ast.Assert)


def _raises_another_error(node: ast.AST) -> bool:
    error = node.exc if isinstance(node, ast.Raise) else None
    return error is not None and "AssertionError" not in ast.unparse(error)


def _names_given(node: ast.stmt) -> set[str]:
    """By an assignment, or by a method such as `append`."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        targets = [node.value.func] if isinstance(node.value.func, ast.Attribute) else []
    else:
        targets = getattr(node, "targets", None) or [getattr(node, "target", ast.Pass())]
    return {x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)}


def _fate_later(path: str, statement: Statement, so_far: _Fate) -> _Fate | None:
    names, given_since = _names_given(statement.node), set[str]()
    everything = statements_in(path)
    for later in everything[everything.index(statement) + 1 :]:
        if not names or later.node.lineno > getattr(statement.function, "end_lineno", 0):
            break
        fate = _fate(path, later, partial(_is_named, names), so_far)
        if fate and not fate.is_yardstick:
            is_stale = fate.limit and _holds(fate.limit, partial(_is_named, given_since))
            return fate._replace(limit=None) if is_stale else fate
        given_since |= _names_given(later.node)
        if isinstance(later.node, ast.Assign):
            names = names - _names_given(later.node)
        if fate and not names:
            return fate
    return None


def _fate(path: str, statement: Statement, is_ours: IsOurs, so_far: _Fate) -> _Fate | None:
    node, expression = statement.node, expression_of(statement.node)
    if expression is None or not _holds(expression, is_ours):
        return None
    fate = so_far._replace(is_bare=so_far.is_bare and is_ours(expression))
    is_negated = isinstance(node, ast.If) != isinstance(getattr(expression, "op", None), ast.Not)
    for smaller, larger in _orderings(expression, is_negated):
        if _holds(smaller, is_ours):
            fate = fate._replace(limit=larger if so_far.is_bare and is_ours(smaller) else None)
        elif _holds(larger, is_ours):
            fate = fate._replace(is_yardstick=True)
    if isinstance(node, ast.If):
        is_asserted = any(_holds(each, _fails) for each in node.body)
        is_guard = any(_holds(each, _raises_another_error) for each in node.body)
        return fate._replace(is_returned=False, is_guard=is_guard) if is_asserted else None
    if isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and _fails(expression)):
        return fate._replace(is_returned=False)
    if isinstance(node, ast.Return):
        return fate._replace(is_returned=True)
    return _fate_later(path, statement, fate)


def _value_of(expression: ast.expr | None, frame: FrameType) -> float | None:
    """Only arithmetic on plain numbers is evaluated, which has no side effects."""
    nodes = list(ast.walk(expression)) if expression else []
    if expression is None or not all(isinstance(node, ARITHMETIC) for node in nodes):
        return None
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    scope = {name: frame.f_locals.get(name, frame.f_globals.get(name)) for name in names}
    if not all(isinstance(x, int | float) for x in scope.values()):
        return None
    return float(eval(ast.unparse(expression), scope))


# The instructions of each statement that have asked, which tell its calls of one function apart.
_instructions: dict[tuple[ast.stmt, str], set[int]] = defaultdict(set)


def _running_call(frame: FrameType, statement: Statement, names: str) -> ast.AST | None:
    """The whole expression, if no call in it has one of those names."""
    nodes = nodes_at(frame.f_code.co_filename, frame.f_lineno)
    calls = [node for node in nodes if name_called(node) in names.split()] or nodes[-1:]
    seen = _instructions[statement.node, names]
    seen.add(frame.f_lasti)
    return calls[min(sorted(seen).index(frame.f_lasti), len(calls) - 1)] if calls else None


def assertion_of(frames: list[FrameType], names: str) -> Assertion | None:
    """The value is that of a call with one of those names, in the first of the frames."""
    so_far, limit = _Fate(is_returned=True, is_bare=True), None
    for frame in frames:
        path = frame.f_code.co_filename
        if not (statement := statement_at(path, frame.f_lineno)):
            return None
        call = _running_call(frame, statement, names)
        fate = _fate(path, statement, partial(operator.is_, call), so_far)
        if fate is None:
            return None
        limit = _value_of(fate.limit, frame) if limit is None else limit
        if not fate.is_returned:
            return Assertion(fate.is_yardstick, limit, fate.is_guard)
        so_far, names = fate._replace(limit=None), frame.f_code.co_name
    return None
