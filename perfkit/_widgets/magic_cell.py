"""The body of a `%%sweep` cell, as a setup and kernels. Free of IPython, for worker processes."""

import ast
import inspect
import linecache
import operator
import re
import symtable
import sys
import tokenize
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from perfkit._machine.functions import remade

Function = Callable[..., Any]

FILE = "<%%sweep>"
_LONGEST_LABEL = 40
_SEPARATOR = re.compile(r"-{3,}\s*")
_LABEL = re.compile(r"""("[^"]+"|'[^']+'|\w(?:[\w .,+-]|\([^():]*\))*):(?!=)[ \t]*""")
_CASE = re.compile(r"\s+case\b.*:")
_CONTINUATION = re.compile(r"\s|#|$|(else|finally)\s*:|(elif|except)\b")


@dataclass
class _Statement:
    label: str | None
    line: int
    source: str

    def name(self) -> str:
        if self.label is not None:
            return self.label
        text = " ".join(ast.unparse(self.body()).split())
        return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"

    def body(self) -> ast.Module:
        first, _, rest = self.source.partition("\n")
        if first.partition("#")[0].strip():
            return _parsed(self.source, self.line)
        if all(line.strip()[:1] in ("", "#") for line in rest.splitlines()):
            raise ValueError(f"line {self.line} of the cell: {self.label!r} has no statement")
        # Dedenting the text would change strings that span lines.
        block: Any = _parsed(f"if True:\n{rest}", self.line).body[0]
        return ast.Module(block.body, [])


def _parsed(source: str, line: int) -> ast.Module:
    return ast.parse("\n" * (line - 1) + source, FILE)


def _is_open(source: str) -> bool:
    """Whether the text ends inside brackets or a string, or with a backslash."""
    try:
        list(tokenize.generate_tokens(iter(source.splitlines(True)).__next__))
    except tokenize.TokenError as error:
        return "EOF" in error.args[0]
    except SyntaxError:
        pass  # the parser reports it, with its line
    return False


def _split_label(text: str, following: str) -> tuple[str | None, str]:
    if not (match := _LABEL.match(text)):
        return None, text
    head = match[1].strip()
    try:
        is_python = not isinstance(ast.parse(f"{head}: ...").body[0], ast.AnnAssign | ast.Expr)
    except SyntaxError:
        is_python = head == "try" or bool(head.startswith("match") and _CASE.match(following))
    if is_python:  # such as `for x in xs:`
        return None, text
    return head[1:-1] if head[0] in "\"'" else head, text[match.end() :]


def _statements(lines: list[str], first_line: int) -> list[_Statement]:
    found: list[_Statement] = []
    for number, text in enumerate(lines, first_line):
        if found and (_CONTINUATION.match(text) or _is_open(found[-1].source)):
            found[-1].source += f"{text}\n"
        elif text.strip()[:1] not in ("", "#"):
            label, source = _split_label(text, "\n".join(lines[number - first_line + 1 :]))
            found.append(_Statement(label, number, f"{source}\n"))
    if not found:
        raise ValueError("there is nothing to time: write one statement on each line, below ---")
    return found


def _split(cell: str, is_whole: bool) -> tuple[str | None, list[_Statement]]:
    """The setup's source, which is None without a ---, and the statements below it."""
    lines = ["", *cell.splitlines()]  # the first line is the magic's own
    cuts = [k for k, text in enumerate(lines) if _SEPARATOR.fullmatch(text)]
    cuts = [k for k in cuts if not _is_open("\n".join(lines[:k]) + "\n")]
    if len(cuts) > 1:
        raise ValueError(f"line {cuts[1] + 1} of the cell: only one --- may end the setup")
    cut = cuts[0] if cuts else 0
    preamble = "\n".join(lines[:cut])
    ast.parse(preamble, FILE)  # so that the first error in the cell is the one reported
    statements = _statements(lines[cut + 1 :], cut + 2)
    if is_whole:
        first = statements[0].line
        statements = [_Statement("the cell", first, "\n".join(lines[first - 1 :]))]
    return preamble if cuts else None, statements


def compiled(
    cell: str, namespace: dict[str, Any], is_whole: bool = False
) -> tuple[Function, dict[str, Function]]:
    """The cell's setup, and its kernels by label. With `is_whole`, all statements make one."""
    preamble, statements = _split(cell, is_whole)
    linecache.cache[FILE] = len(cell), None, ["\n", *cell.splitlines(True)], FILE  # for a profile
    code = compile(preamble or "", FILE, "exec")
    bodies = [statement.body() for statement in statements]
    nodes = [node for body in bodies for node in ast.walk(body)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    if preamble is None:
        _refuse_timed_setup(statements, bodies)
    # Data goes in as arguments, so that the sweep sees a statement change it and makes copies.
    arguments = sorted(used & {"n", *_variables(preamble or "")})
    scope = dict(namespace)  # a copy: nothing that the cell assigns reaches the notebook

    def setup(n: float) -> tuple[Any, ...]:
        scope.clear()
        scope.update(namespace, n=n)
        exec(code, scope)
        if missing := [name for name in arguments if name not in scope]:
            raise NameError(f"the setup did not assign {missing[0]!r}")
        return tuple(scope[name] for name in arguments)

    kernels: dict[str, Function] = {}
    for statement, body in zip(statements, bodies, strict=True):
        label = statement.name()
        if label in kernels and statement.label is not None:
            raise ValueError(f"line {statement.line} of the cell: {label!r} is used twice")
        label = f"{label} (line {statement.line})" if label in kernels else label
        kernels[label] = _function(body, arguments, scope)
    # Pickled one by one, the setup and the kernels would no longer share their variables.
    whole = _Sent(cell, namespace, is_whole)
    remade[setup] = operator.getitem, (whole, 0)
    remade.update({kernel: (_kernel_of, (whole, label)) for label, kernel in kernels.items()})
    return setup, kernels


@dataclass(eq=False)
class _Sent:
    """A worker process compiles the cell again."""

    cell: str
    namespace: dict[str, Any]
    is_whole: bool

    def __reduce__(self) -> tuple[Any, ...]:
        used = _read_by(self.cell, self.namespace, self.is_whole)
        return compiled, (self.cell, used, self.is_whole)


def _kernel_of(whole: tuple[Function, dict[str, Function]], label: str) -> Function:
    return whole[1][label]


def _read_by(cell: str, namespace: dict[str, Any], is_whole: bool) -> dict[str, Any]:
    """Only these of the notebook's variables are sent: the rest may be large, or impossible to."""
    preamble, statements = _split(cell, is_whole)
    read = {name for each in statements for name in _names(each.body(), ast.Load)}
    read |= {name for each in statements for name in _updated(each.body())}
    read -= set(_variables(preamble or ""))
    setup_tree = ast.parse(preamble or "", FILE)
    read |= _names(setup_tree, ast.Load)
    for node in ast.walk(setup_tree):
        if isinstance(node, ast.AugAssign):  # which reads its target too
            read |= _names(node.target, ast.Store)
    used = {name: namespace[name] for name in read & namespace.keys()}
    # After `import xml.dom`, the name `xml` alone would arrive without its submodule.
    words = set(re.findall(r"\w+", cell))
    roots = tuple(f"{each.__name__}." for each in used.values() if inspect.ismodule(each))
    modules = (name for name in list(sys.modules) if name.startswith(roots))
    return used | {n: sys.modules[n] for n in modules if words >= set(n.split(".")[1:])}


def _names(tree: ast.AST, use: type) -> set[str]:
    return {x.id for x in ast.walk(tree) if isinstance(x, ast.Name) and type(x.ctx) is use}


def _updated(tree: ast.AST) -> set[str]:
    """The names that are assigned only from their own values, as by `total += n`."""
    updates = set()
    for node in ast.walk(tree):
        match node:
            case ast.AugAssign(ast.Name() as target):
                updates.add(target)
            case ast.Assign([ast.Name() as target], value) if target.id in _names(value, ast.Load):
                updates.add(target)
    names = (x for x in ast.walk(tree) if isinstance(x, ast.Name) and type(x.ctx) is ast.Store)
    return {x.id for x in updates} - {x.id for x in names if x not in updates}


def _variables(source: str) -> Iterator[str]:
    """The names that the setup assigns, less its imports, functions and classes."""
    for symbol in symtable.symtable(source, FILE, "exec").get_symbols():
        if symbol.is_assigned() and not symbol.is_namespace():
            yield symbol.get_name()


def _refuse_timed_setup(statements: list[_Statement], bodies: list[ast.Module]) -> None:
    """Without `---`, a line meant as setup would be timed, and the rest would read stale data."""
    for k, statement in enumerate(statements):
        for later in bodies[k + 1 :]:
            read = _names(later, ast.Load) - _names(later, ast.Store)
            if isinstance(bodies[k].body[0], ast.Assign) and statement.label is None:
                for name in sorted(_names(bodies[k], ast.Store) & read):
                    raise ValueError(
                        f"line {statement.line} of the cell assigns {name!r} for a later "
                        "statement. Put a line of --- below the setup."
                    )


def _function(body: ast.Module, arguments: list[str], scope: dict[str, Any]) -> Function:
    """The statement as a function that returns its last value, for the equality check."""
    steps = list(body.body)
    match last := steps[-1]:
        case ast.Expr(value) | ast.Assign([ast.Name()], value):
            steps[-1] = ast.copy_location(ast.Return(value), last)
        case ast.AugAssign(ast.Name(name)):
            steps.append(ast.copy_location(ast.Return(ast.Name(name, ast.Load())), last))
    if outer := sorted(_updated(body) - set(arguments)):
        steps.insert(0, ast.copy_location(ast.Global(outer), steps[0]))
    module: Any = ast.parse(f"def statement({', '.join(arguments)}): pass")
    module.body[0].body = steps
    made: dict[str, Any] = {}
    exec(compile(ast.fix_missing_locations(module), FILE, "exec"), scope, made)
    function: Function = made["statement"]
    if inspect.isgeneratorfunction(function):
        raise ValueError(f"line {steps[0].lineno} of the cell: a statement cannot yield")
    return function
