"""The grammar. Text becomes a tree of ("name", text), ("number", text) and (function, *trees).

Functions and operators go by NumPy's names. Precedence is Python's.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, NoReturn

Tree = tuple[Any, ...]

MAX_LENGTH, MAX_DEPTH, MAX_OPERATIONS, MAX_NAMES = 2000, 32, 100, 24

_UNARY_FUNCTIONS = (
    "abs", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "ceil", "conj", "copy",
    "cos", "cosh", "exp", "expm1", "floor", "imag", "isfinite", "isinf", "isnan", "log", "log10",
    "log1p", "log2", "ones_like", "real", "relu", "rint", "round", "sigmoid", "sign", "signbit",
    "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip
_BINARY_FUNCTIONS = (
    "arctan2", "complex", "copysign", "fmod", "hypot", "maximum", "minimum", "nextafter",
)  # fmt: skip
ARITY = {
    **dict.fromkeys(_UNARY_FUNCTIONS, 1),
    **dict.fromkeys(_BINARY_FUNCTIONS, 2),
    **dict.fromkeys(("clip", "where"), 3),
}
REDUCTIONS = (
    "sum",
    "prod",
    "min",
    "max",
    "mean",
    "var",
    "argmin",
    "argmax",
    "logsumexp",
    "softmax",
)
_COMPARISON, _OR, _XOR, _AND, _SHIFT, _SUM, _PRODUCT, _PREFIX, _POWER = range(9)
INFIX = {
    "<": ("less", _COMPARISON), "<=": ("less_equal", _COMPARISON),
    ">": ("greater", _COMPARISON), ">=": ("greater_equal", _COMPARISON),
    "==": ("equal", _COMPARISON), "!=": ("not_equal", _COMPARISON),
    "|": ("bitwise_or", _OR), "^": ("bitwise_xor", _XOR), "&": ("bitwise_and", _AND),
    "<<": ("left_shift", _SHIFT), ">>": ("right_shift", _SHIFT),
    "+": ("add", _SUM), "-": ("subtract", _SUM),
    "*": ("multiply", _PRODUCT), "/": ("divide", _PRODUCT), "**": ("power", _POWER),
    "//": ("floor_divide", _PRODUCT), "%": ("remainder", _PRODUCT),
}  # fmt: skip
PREFIX = {"-": "negative", "+": "positive", "~": "invert"}
_HINTS = {"and": "&", "or": "|", "not": "~", "if": "where(condition, a, b)", "=": "=="}
_HINTS |= {"²": "**2", "³": "**3", "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*"}
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_TOKEN = re.compile(
    r"(?P<number>0[xX](?:_?[0-9a-fA-F])+|0[oO](?:_?[0-7])+|0[bB](?:_?[01])+"
    rf"|(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?[jJ]?"
    r"|True\b|False\b)|(?P<name>[^\W\d][\w\u0300-\u036f]*)"
    r"|(?P<symbol>\*\*|//|<<|>>|[<>=!]=|\S)"
)


class Reduction(NamedTuple):
    function: str
    operand: str  # as text
    axis: int | None


class Stage(NamedTuple):
    """A reduction that is not all of the expression, and the `rest`, which reads it by `name`."""

    text: str
    name: str
    rest: str
    axis: int | None
    keepdims: bool


class Expression(NamedTuple):
    tree: Tree  # of the operand, if there is a reduction
    names: tuple[str, ...]  # in order of appearance
    reduction: Reduction | None = None
    stage: Stage | None = None  # then the tree and the reduction say nothing


class _Token(NamedTuple):
    kind: str | None
    text: str
    position: int


def parse(text: str) -> Expression:
    if not isinstance(text, str):
        raise TypeError(f"the expression must be a string, got {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression goes on past position {MAX_LENGTH}, which is the limit")
    return _parse(text)


@lru_cache(maxsize=512)
def _parse(text: str) -> Expression:
    parser = _Parser(text)
    tree, names = parser.expression(_COMPARISON, 0), tuple(parser.names)
    parser.expect("")
    if not parser.reductions:
        return Expression(tree, names)
    reduction, keepdims, (start, end) = parser.reductions[0]  # which holds no other
    if tree[0] == "reduction" and not (keepdims or parser.reductions[1:]):
        return Expression(tree[1], names, reduction)
    name = next(each for k in count() if (each := f"_{k}") not in names)
    rest = text
    for _, _, span in reversed(parser.reductions):  # the same one again is computed only once
        if text[slice(*span)] == text[start:end]:
            rest = rest[: span[0]] + name + rest[span[1] :]
    axis = "" if reduction.axis is None else f",{reduction.axis}"
    own = f"{reduction.function}({reduction.operand}{axis})"
    return Expression(tree, names, None, Stage(own, name, rest, reduction.axis, keepdims))


def number_in(text: str) -> Any:
    if text in ("True", "False"):
        return text == "True"
    if text[:2].lower() in ("0x", "0o", "0b"):
        return int(text, 0)
    if text[-1] in "jJ":
        return complex(text)
    return int(text) if text.replace("_", "").isdigit() else float(text)


class _Parser:
    def __init__(self, text: str) -> None:
        found = [_Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.pending = [_Token("end", "", len(text)), *reversed(found)]
        self.text, self.operations = text, 0
        self.names: dict[str, None] = {}
        self.reductions: list[tuple[Reduction, bool, tuple[int, int]]] = []  # keepdims, and span

    def refuse(self, token: _Token, problem: str) -> NoReturn:
        start = max(0, token.position - 40)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : start + 80])
        caret = " " * (token.position - start) + "^"
        raise ValueError(f"{problem}, at position {token.position + 1}:\n  {shown}\n  {caret}")

    def unexpected(self, token: _Token) -> NoReturn:
        hint = f" (write {_HINTS[token.text]})" if token.text in _HINTS else ""
        what = repr(token.text) if token.text else "end of the expression"
        self.refuse(token, f"unexpected {what}{hint}")

    def expect(self, text: str) -> None:
        if (token := self.pending.pop()).text != text:
            self.unexpected(token)

    def node(self, token: _Token, function: str, *operands: Tree) -> Tree:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            self.refuse(token, f"more than {MAX_OPERATIONS} operations")
        return (function, *operands)

    def reduction(self, function: _Token, depth: int) -> Tree:
        opening, axis, keepdims = self.pending.pop(), None, False
        tree = self.expression(_COMPARISON, depth)
        operand = self.text[opening.position + 1 : self.pending[-1].position]
        if self.pending[-1].text == "," and self.pending[-2].text != "keepdims":
            axis = self.axis(function)
        if self.pending[-1].text == "," and function.text != "softmax":
            for word in (",", "keepdims", "="):
                self.expect(word)
            keepdims = self.pending[-1].text == "True"
            self.expect(str(keepdims))
        span = function.position, self.pending[-1].position + 1
        self.expect(")")
        self.reductions.append((Reduction(function.text, operand, axis), keepdims, span))
        return ("reduction", tree)

    def axis(self, reduction: _Token) -> int | None:
        self.expect(",")
        if self.pending[-1].text == "axis":
            self.pending.pop()
            self.expect("=")
        sign = self.pending.pop().text if self.pending[-1].text == "-" else ""
        token = self.pending.pop()
        if token.text == "None" and not sign:
            return None
        if token.kind != "number" or not token.text.isdigit() or len(token.text) > 2:
            hint = {
                "min": " (for two arrays, write minimum)",
                "max": " (for two arrays, write maximum)",
            }
            self.refuse(
                token, f"an axis must be a small whole number{hint.get(reduction.text, '')}"
            )
        return int(sign + token.text)

    def expression(self, weakest: int, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            self.refuse(self.pending[-1], f"nested more than {MAX_DEPTH} deep")
        tree, compared = self.operand(depth + 1), False
        while self.pending[-1].text == "." and self.pending[-2].text in ("real", "imag"):
            self.pending.pop()
            tree = self.node(part := self.pending.pop(), part.text, tree)
        while (infix := INFIX.get(self.pending[-1].text)) and infix[1] >= weakest:
            token, (function, level) = self.pending.pop(), infix
            if compared:
                self.refuse(token, "comparisons do not chain: write (a < b) & (b < c)")
            compared = level == _COMPARISON
            right = self.expression(_PREFIX if level == _POWER else level + 1, depth + 1)
            tree = self.node(token, function, tree, right)
        return tree

    def operand(self, depth: int) -> Tree:
        token = self.pending.pop()
        if token.text in PREFIX:
            return self.node(token, PREFIX[token.text], self.expression(_PREFIX, depth))
        if token.text == "(":
            tree = self.expression(_COMPARISON, depth)
            self.expect(")")
            return tree
        if token.kind == "number":
            if type(number := number_in(token.text)) is int and number.bit_length() > 1023:
                self.refuse(token, "the integer is too large")
            return ("number", token.text)
        if token.kind != "name" or token.text in _HINTS:
            self.unexpected(token)
        token = self.as_keyword(token)
        if self.pending[-1].text == "(":
            return self.call(token, depth)
        if token.text in ("out", "impl"):
            self.refuse(token, f"{token.text!r} is a keyword of evaluate, and cannot be an operand")
        self.names[token.text] = None
        if len(self.names) > MAX_NAMES:
            self.refuse(token, f"more than {MAX_NAMES} names")
        return ("name", token.text)

    def as_keyword(self, token: _Token) -> _Token:
        """A name as Python passes it: a keyword typed with the micro sign arrives as Greek mu."""
        for place, letter in enumerate(token.text):
            if not (f"_{letter}" if place else letter).isidentifier():
                self.unexpected(_Token(None, letter, token.position + place))
        return token._replace(text=unicodedata.normalize("NFKC", token.text))

    def call(self, token: _Token, depth: int) -> Tree:
        name, operands = token.text, list[Tree]()
        if name in REDUCTIONS:
            return self.reduction(token, depth)
        if name not in ARITY:
            self.refuse(token, f"unknown function {name!r} (there are {', '.join(sorted(ARITY))})")
        while not operands or self.pending[-1].text == ",":
            self.pending.pop()
            operands.append(self.expression(_COMPARISON, depth))
        self.expect(")")
        if len(operands) != ARITY[name]:
            wanted = f"{ARITY[name]} argument" + ("s" if ARITY[name] > 1 else "")
            self.refuse(token, f"{name} takes {wanted}, not {len(operands)}")
        if name == "relu":
            return self.node(token, "maximum", *operands, ("number", "0"))
        if name == "clip":
            return self.node(token, "minimum", ("maximum", *operands[:2]), operands[2])
        return self.node(token, name, *operands)
