"""Random and damaged expressions mean what they do in Python, or get a clear refusal."""

import ast
import re
import warnings
from contextlib import suppress

import numpy as np
import pytest

import perfkit as pk
from perfkit._ops.expressions.parser import ARITY, INFIX, PREFIX, parse
from tests.fuzzing import damaged_bytes, fuzz

pytestmark = pytest.mark.filterwarnings("error")

OPERANDS = {
    "a": np.float32([-1.5, 0, np.nan]), "b": np.array([np.inf, 2, -0.0]), "i": np.int8([-9, 0, 3]),
    "u": np.uint64([0, 1, 2**63]), "m": np.array([True, False, True]), "z": np.array([1j, 0, 2]),
    "h": np.float16([1, 0, 6e4]), "k": 3, "s": -0.5, "c": 2j, "t": True, "w": np.uint8(200),
}  # fmt: skip
NUMBERS = ("0", "1", "2", "300", ".5", "1e308", "1e999", "1_0", "007", "True", "9" * 20, "9" * 300)
SMALL = ("0", "1", "2", "3", "300", ".5", "2.5", "1e30", "True")
DEBRIS = (*"()[],.'\"\\#=^%@!_e \t\n\0é²٣\ud800", "**", "//", "if", "out", "0x1", "1j", "(" * 40)
DEBRIS += ("\N{MICRO SIGN}", "\N{MINUS SIGN}", "-" * 40, "**2" * 40, "None", "<<", "9" * 999)
ODD_OPERANDS = (
    None, "1", b"1", [], [[1], [2]], {}, 10**400, -1, np.nan, len, range(3), np.ones(2),
    np.ones((0, 3)), np.array(2.0), np.arange(3).astype(">f4"), np.arange(3).astype("M8[s]"),
    np.zeros(3, "i4,i4"), np.ma.array([1, 2, 3], mask=1), [None], [[1], [2, 3]],
)  # fmt: skip
CLEAR = re.compile("^evaluate: |position|negative integer powers")


def random_expression(rng, depth, leaves=(list(OPERANDS), NUMBERS), functions=tuple(ARITY)):
    def part():
        return random_expression(rng, depth - 1, leaves, functions)

    kind = rng.random()
    if not depth or kind < 0.15:
        return rng.choice(rng.choice(leaves))
    if kind < 0.25:
        return rng.choice(list(PREFIX)) + part()
    if kind < 0.7:
        return rng.choice(["({} {} {})", "{} {} {}"]).format(
            part(), rng.choice(list(INFIX)), part()
        )
    name = rng.choice(functions)
    return f"{name}({', '.join(part() for _ in range(ARITY[name]))})"


def damaged(text, rng):
    if rng.random() < 0.3:
        return damaged_bytes(text.encode(), rng).decode("latin-1")
    start = rng.randrange(len(text) + 1)
    filling = rng.choice(["", rng.choice(DEBRIS), text[start:] * rng.randrange(30)])
    return text[:start] + filling + text[start + rng.randrange(3) :]


def spelt_out(tree):
    """A tree as Python, with every operation in parentheses."""
    name, *operands = tree
    if name in ("name", "number"):
        return operands[0]
    parts = list(map(spelt_out, operands))
    if signs := [sign for sign, (function, _) in INFIX.items() if function == name]:
        return f"(({parts[0]}) {signs[0]} ({parts[1]}))"
    name = next((sign for sign, function in PREFIX.items() if function == name), name)
    return f"{name}({', '.join(parts)})"


def in_python(text):
    """Python's own reading. Unlike perfkit, it minds line breaks and leading zeros."""
    text = re.sub(r"(?<![\w.])0[0_]*(?=[1-9])", "", " ".join(text.split()))
    return ast.dump(ast.parse(text, mode="eval"))


def evaluate(text, operands, **options):
    """With just the operands that the text names, as keywords."""
    named = {name: operands[name] for name in parse(text).names if name in operands}
    return pk.evaluate(text, **named, **options)


def check_expression(rng):
    warnings.filterwarnings("ignore", "The 'generic' unit")  # NumPy 2.5, of a date plus a number
    text, operands = random_expression(rng, rng.randrange(1, 5)), dict(OPERANDS)
    if (kind := rng.random()) < 0.4:
        text = damaged(text, rng)
    elif kind < 0.6:
        operands[rng.choice(re.findall(r"\b[a-z]\b", text) or "a")] = rng.choice(ODD_OPERANDS)
    try:
        if rng.random() < 0.2:
            result = pk.evaluate(text, operands, {}, impl="numpy")
        else:
            result = evaluate(text, operands, impl="numpy", global_dict={})
    except (ValueError, TypeError) as error:
        assert CLEAR.search(str(error)), text  # noqa: PT017 - either outcome may be right
        return "refused"
    assert type(result) is int or result.dtype.kind in "biufcOmMV", text
    if not re.search(r"relu|clip|\.\s*(real|imag)", text):  # the parser writes those in other terms
        assert in_python(spelt_out(parse(text).tree)) == in_python(text), text
    return "evaluated"


def check_kernel(rng):
    operands = {name: np.resize(OPERANDS[name], 67) for name in "abium"} | {"k": 3, "s": -0.5}
    noise = np.random.default_rng(rng.getrandbits(32))
    for name in "abiu":
        operands[name][6:] = noise.uniform(0 if name == "u" else -4, 4, 61)
    while True:  # until there is one that our kernels take
        text = random_expression(rng, 3, ([*"aaabbbiumks"], [*"ab", *SMALL]))
        with suppress(ValueError, TypeError):
            named = {name: operands[name] for name in parse(text).names}
            expected = pk.evaluate(text, impl="numpy", **named)
            if pk.explain(pk.evaluate, text, **named).impl != "numpy":
                break
    serial, parallel = (pk.evaluate(text, impl=impl, **named) for impl in ("serial", "parallel"))
    np.testing.assert_array_equal(serial, parallel, text, strict=True)
    np.testing.assert_allclose(serial * 1, expected * 1, 1e-3, 1e-5, err_msg=text)
    assert serial.dtype == expected.dtype, text
    return "compared"


def test_any_text_means_what_it_does_in_python_or_is_refused_clearly():
    outcomes = fuzz(check_expression, 5000)
    assert min(outcomes["evaluated"], outcomes["refused"]) > 1000


@pytest.mark.slow
def test_our_kernels_agree_with_numpy_on_random_expressions():
    assert fuzz(check_kernel, 30)["compared"] >= 30


def test_a_name_matches_the_keyword_that_python_makes_of_it():
    for name in (
        "\N{MICRO SIGN}",
        "x\N{COMBINING CIRCUMFLEX ACCENT}",
        "e\N{COMBINING ACUTE ACCENT}",
    ):
        assert eval(f"pk.evaluate('2 * {name}', {name}=3)") == 6


@pytest.mark.parametrize(
    ("text", "cause"), [("a²", "'²' (write **2), at position 2"), ("i @ 1", "'@', at position 3")]
)
def test_a_sign_from_elsewhere_is_named(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        pk.evaluate(text, a2=1, **OPERANDS)


@pytest.mark.parametrize("impl", [None, "numpy"])
@pytest.mark.parametrize(
    "text", ["i + 300", "u * -1", "where(m, i, 300)", "sqrt(10**20)", "a * (10**300 * 10**300)"]
)
def test_an_integer_out_of_range_is_refused_with_a_cure(text, impl):
    with pytest.raises(ValueError, match=r"out of range for \w+; write it as a float"):
        evaluate(text, OPERANDS, impl=impl)


@pytest.mark.parametrize("impl", [None, "numpy"])
@pytest.mark.parametrize(
    "text", ["a * ((k > 0) + (s < 0))", "a * (1 + t)", "i + ~k", "i * (k & 1)"]
)
def test_logic_between_plain_numbers_is_pythons(text, impl):
    found = evaluate(text, OPERANDS, impl=impl)
    np.testing.assert_array_equal(found, eval(text, dict(OPERANDS)), strict=True)
