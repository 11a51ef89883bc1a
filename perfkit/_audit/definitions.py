"""The syntax tree of a user's function or class, from a file or a notebook's cell."""

import ast
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef


def definition_of(value: FunctionType | type) -> Definition:
    """Without annotations, which may name what is imported only for type checking."""
    found = _of_class(value) if isinstance(value, type) else _of_code(value.__code__)
    if found is None:
        raise TypeError(f"{value.__qualname__}, whose source is not in a file or a cell")
    for node in ast.walk(found):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
    return found


def _of_code(code: CodeType) -> Definition | None:
    """Of several lambdas on a line, it is the innermost whose body holds all its instructions."""
    spans = [p for p in code.co_positions() if p[0] and p[2] is not None and (p[2] or p[3])]
    found: Definition | None = None
    for node in _nodes(code):
        if isinstance(node, ast.Lambda):
            body = node.body
            if (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and all(
                (body.lineno, body.col_offset) <= (line, column)
                and (last, end) <= (body.end_lineno, body.end_col_offset)
                for line, last, column, end in spans
            ):
                found = node
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(each.lineno for each in (node, *node.decorator_list))
            found = node if (node.name, first) == (code.co_name, code.co_firstlineno) else found
    return found


def _of_class(kind: type) -> Definition | None:
    """A notebook's class is found only through its methods."""
    methods = (getattr(each, "__func__", each) for each in vars(kind).values())
    for code in (each.__code__ for each in methods if isinstance(each, FunctionType)):
        for node in _nodes(code):
            is_named = isinstance(node, ast.ClassDef) and node.name == kind.__name__
            if is_named and node.lineno <= code.co_firstlineno <= node.end_lineno:  # type: ignore[attr-defined]
                return node  # type: ignore[return-value]
    return None


def _nodes(code: CodeType) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
    except SyntaxError:  # the file has changed since
        return iter(())
