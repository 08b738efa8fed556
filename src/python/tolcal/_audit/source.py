"""Finding things in a test's source."""

import ast
import linecache
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from .comparison import BY_HAND
from .stack import Call

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef


class Statement(NamedTuple):
    node: ast.stmt
    function: ast.AST  # the one around it, or the module


def _statements(node: ast.AST, function: ast.AST) -> Iterator[Statement]:
    """Each comes before those inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield Statement(child, function)
        if not isinstance(child, ast.expr):
            yield from _statements(child, child if isinstance(child, FUNCTIONS) else function)


@cache
def statements_in(path: str) -> list[Statement]:
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except SyntaxError:
        return []
    return list(_statements(tree, tree))


@cache
def statement_at(path: str, line: int) -> Statement | None:
    """The innermost."""
    around = (s for s in statements_in(path) if s.node.lineno <= line <= (s.node.end_lineno or 0))
    return max(around, key=lambda s: (s.node.lineno, s.node.col_offset), default=None)


def expression_of(statement: ast.stmt) -> ast.expr | None:
    """What it evaluates, apart from its body and an assertion's message."""
    found = getattr(statement, "test", None) or getattr(statement, "value", None)
    return found if isinstance(found, ast.expr) else None


def nodes_at(path: str, line: int) -> list[ast.expr]:
    """Those of the statement's expression, in the order in which they are finished."""
    statement = statement_at(path, line)
    expression = statement and expression_of(statement.node)
    nodes = [x for x in ast.walk(expression) if isinstance(x, ast.expr)] if expression else []
    return sorted(nodes, key=lambda x: (x.end_lineno, x.end_col_offset, -x.lineno, -x.col_offset))


def name_called(node: ast.AST) -> str:
    """The last part of a call's dotted name; or "", for any other node."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def spellings(call: Call, comparer: str) -> list[str]:
    """The source of the two sides, if they are plainly the operands of that comparer."""
    for node in nodes_at(call.code.co_filename, call.line):
        if comparer == BY_HAND and isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
            return [ast.unparse(node.left), ast.unparse(node.right)]
        if isinstance(node, ast.Call) and name_called(node) == comparer and node.args[1:]:
            arguments = [x for x in node.args if not isinstance(x, ast.Constant | ast.JoinedStr)]
            return [*map(ast.unparse, arguments), "", ""][:2]
    return ["", ""]


@cache
def text_at(path: str, line: int) -> str:
    """The statement without its tolerances, so that it stays the same when they or its line
    change."""
    statement = statement_at(path, line)
    expression = statement and expression_of(statement.node)
    text = ast.unparse(expression) if expression else ""
    text = re.sub(r", [ar]tol=[\w.+-]+(?=[,)])", "", text)
    return re.sub(r"(?<![\w.])\d+(\.\d+(e[+-]\d+)?|e[+-]\d+)", "_", text)
