"""The `%%sweep` cell magic."""

import argparse
import ast
import inspect
import keyword
import re
import shlex
import symtable
import tokenize
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from perfkit._measure import MismatchError, sizes, sweep
from perfkit._results import Result

_FILE = "<%%sweep>"
_DEFAULT_RANGE = (10, 100_000)
_LONGEST_LABEL = 40
_SEPARATOR = re.compile(r"-{3,}\s*")
_LABEL = re.compile(r"""("[^"]+"|'[^']+'|\w[\w .,+-]*):(?!=)[ \t]*""")
_CONTINUATION = re.compile(r"\s|#|$|(else|finally)\s*:|(elif|except)\b")
_ABOUT = """Compare statements over a range of n, and find where the fastest one changes.

    %%sweep 10 1e5 -v result
    x = np.random.default_rng(0).random(n)
    ---
    builtin: sum(x)
    numpy: x.sum()

The lines above --- are setup, and are not timed. Below it, each statement is one kernel, with an
optional label. Indent several lines under a label to time them together.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. For help, run: %%sweep?")


def _parser() -> _Parser:
    parser = _Parser(
        "%%sweep",
        description=_ABOUT,
        add_help=False,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("range", nargs="*", type=float, help="START STOP, or one size; 10 100000 by default")
    add("-n", "--sizes", metavar="EXPRESSION", help="the sizes, in place of START STOP")
    add("-b", "--budget", type=float, metavar="SECONDS", help="for the whole sweep")
    add("-t", "--threads", type=int, help="the thread count")
    add("-o", dest="returns", action="store_true", help="return the result")
    add("-v", dest="variable", metavar="NAME", help="store the result in this variable")
    add("-q", dest="quiet", action="store_true", help="show neither progress nor the result")
    add("--max-time", type=float, metavar="SECONDS", help="drop a statement once it takes this")
    add("--work", metavar="EXPRESSION", help="the number that your code tests, in terms of n")
    add("--no-check", action="store_true", help="do not compare the statements' results")
    add("--title", help="for the plot")
    add("--xlabel", default="n", help="for the plot")
    return parser


def register(shell: Any) -> None:
    def magic(line: str, cell: str) -> Result | None:
        return run_cell(line, cell, shell.user_ns)

    magic.__doc__ = _parser().format_help()
    shell.register_magic_function(magic, "cell", "sweep")


def run_cell(line: str, cell: str, namespace: dict[str, Any]) -> Result | None:
    try:
        options = _parser().parse_intermixed_args(shlex.split(line))
        name = options.variable
        if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
            raise ValueError(f"-v needs the name of a variable, got {name!r}")
        n_range = _sizes(options, namespace)
        work = options.work and eval(f"lambda n: ({options.work})", namespace)
        setup, kernels = _compiled(cell, namespace)
    except SyntaxError as error:
        where = f"line {error.lineno} of the cell" if error.filename == _FILE else repr(line)
        raise UsageError(f"{where}: {error.msg}") from None
    except (ValueError, NameError) as error:
        raise UsageError(str(error)) from None
    try:
        result: Result = sweep(
            kernels,
            n_range,
            setup,
            xlabel=options.xlabel,
            title=options.title,
            max_time=options.max_time,
            equality_check=not options.no_check,
            show_progress=not options.quiet,
            threads=options.threads,
            budget=options.budget,
            work=work,
        )
    except MismatchError as error:
        found = str(error).partition(" If that is expected")[0]
        raise UsageError(f"{found} If that is expected, add --no-check.") from None
    if name is not None:
        namespace[name] = result
    if options.returns:
        return result  # which the notebook shows
    if not options.quiet:
        display(result)  # type: ignore[no-untyped-call]
    return None


def _sizes(options: argparse.Namespace, namespace: dict[str, Any]) -> Any:
    if options.sizes is not None:
        if options.range:
            raise ValueError("give START STOP or --sizes, not both")
        return eval(options.sizes, namespace)
    if len(options.range) > 2:
        raise ValueError('give START STOP, or list the sizes as --sizes "[10, 100, 1000]"')
    return options.range if len(options.range) == 1 else sizes(*options.range or _DEFAULT_RANGE)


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
    return ast.parse("\n" * (line - 1) + source, _FILE)


def _is_open(source: str) -> bool:
    """Whether the text ends inside brackets or a string, or with a backslash."""
    try:
        list(tokenize.generate_tokens(iter(source.splitlines(True)).__next__))
    except tokenize.TokenError as error:
        return "EOF" in error.args[0]
    except SyntaxError:
        pass  # the parser reports it, with its line
    return False


def _split_label(text: str) -> tuple[str | None, str]:
    if not (match := _LABEL.match(text)):
        return None, text
    head = match[1].strip()
    try:
        is_python = not isinstance(ast.parse(f"{head}: ...").body[0], ast.AnnAssign | ast.Expr)
    except SyntaxError:
        is_python = head == "try"
    if is_python:  # such as `for x in xs:`
        return None, text
    return head[1:-1] if head[0] in "\"'" else head, text[match.end() :]


def _statements(lines: list[str], first_line: int) -> list[_Statement]:
    found: list[_Statement] = []
    for number, text in enumerate(lines, first_line):
        if found and (_CONTINUATION.match(text) or _is_open(found[-1].source)):
            found[-1].source += f"{text}\n"
        elif text.strip()[:1] not in ("", "#"):
            label, source = _split_label(text)
            found.append(_Statement(label, number, f"{source}\n"))
    if not found:
        raise ValueError("there is nothing to time: write one statement on each line, below ---")
    return found


def _compiled(
    cell: str, namespace: dict[str, Any]
) -> tuple[Callable[[float], tuple[Any, ...]], dict[str, Callable[..., Any]]]:
    """The cell's setup, and its kernels by label."""
    lines = ["", *cell.splitlines()]  # the first line is the magic's own
    cuts = [k for k, text in enumerate(lines) if _SEPARATOR.fullmatch(text)]
    cuts = [k for k in cuts if not _is_open("\n".join(lines[:k]) + "\n")]
    if len(cuts) > 1:
        raise ValueError(f"line {cuts[1] + 1} of the cell: only one --- may end the setup")
    cut = cuts[0] if cuts else 0
    preamble = "\n".join(lines[:cut])
    code = compile(preamble, _FILE, "exec")
    statements = _statements(lines[cut + 1 :], cut + 2)
    bodies = [statement.body() for statement in statements]
    nodes = [node for body in bodies for node in ast.walk(body)]
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not cuts:
        _refuse_timed_setup(statements, bodies)
    # Data goes in as arguments, so that the sweep sees a statement change it and makes copies.
    arguments = sorted(used & {"n", *_variables(preamble)})
    scope = dict(namespace)  # a copy: nothing that the cell assigns reaches the notebook

    def setup(n: float) -> tuple[Any, ...]:
        scope.clear()
        scope.update(namespace, n=n)
        exec(code, scope)
        if missing := [name for name in arguments if name not in scope]:
            raise NameError(f"the setup did not assign {missing[0]!r}")
        return tuple(scope[name] for name in arguments)

    kernels: dict[str, Callable[..., Any]] = {}
    for statement, body in zip(statements, bodies, strict=True):
        label = statement.name()
        if label in kernels and statement.label is not None:
            raise ValueError(f"line {statement.line} of the cell: {label!r} is used twice")
        label = f"{label} (line {statement.line})" if label in kernels else label
        kernels[label] = _function(body, arguments, scope)
    return setup, kernels


def _variables(source: str) -> Iterator[str]:
    """The names that the setup assigns, less its imports, functions and classes."""
    for symbol in symtable.symtable(source, _FILE, "exec").get_symbols():
        if symbol.is_assigned() and not symbol.is_namespace():
            yield symbol.get_name()


def _refuse_timed_setup(statements: list[_Statement], bodies: list[ast.Module]) -> None:
    """Without `---`, a line meant as setup would be timed, and the rest would read stale data."""

    def names(body: ast.Module, use: type) -> set[str]:
        return {x.id for x in ast.walk(body) if isinstance(x, ast.Name) and type(x.ctx) is use}

    for k, statement in enumerate(statements):
        for later in bodies[k + 1 :]:
            read = names(later, ast.Load) - names(later, ast.Store)
            if isinstance(bodies[k].body[0], ast.Assign) and statement.label is None:
                for name in sorted(names(bodies[k], ast.Store) & read):
                    raise ValueError(
                        f"line {statement.line} of the cell assigns {name!r} for a later "
                        "statement. Put a line of --- below the setup."
                    )


def _function(body: ast.Module, arguments: list[str], scope: dict[str, Any]) -> Callable[..., Any]:
    """The statement as a function that returns its last value, for the equality check."""
    steps = list(body.body)
    match last := steps[-1]:
        case ast.Expr(value) | ast.Assign([ast.Name()], value):
            steps[-1] = ast.copy_location(ast.Return(value), last)
        case ast.AugAssign(ast.Name(name)):
            steps.append(ast.copy_location(ast.Return(ast.Name(name, ast.Load())), last))
    module: Any = ast.parse(f"def statement({', '.join(arguments)}): pass")
    module.body[0].body = steps
    made: dict[str, Any] = {}
    exec(compile(ast.fix_missing_locations(module), _FILE, "exec"), scope, made)
    function: Callable[..., Any] = made["statement"]
    if inspect.isgeneratorfunction(function):
        raise ValueError(f"line {steps[0].lineno} of the cell: a statement cannot yield")
    return function
