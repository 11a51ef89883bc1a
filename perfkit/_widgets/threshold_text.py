"""A threshold as people type and read it."""

import math
import re

from perfkit._results.wording.units import format_size

# Any other comma may be a decimal one: 1,5e4 is not 15e4, nor 0,125 a whole number.
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_EXPONENTS = {"k": "e3", "K": "e3", "M": "e6", "G": "e9", "T": "e12"}  # as on the axes


def parse(text: str, what: str = "a threshold") -> float:
    """50,000 or 50_000 or 50k or 5e4, or never."""
    typed = text.strip()
    exponent = _EXPONENTS.get(typed[-1:], "")
    typed = (typed[:-1].rstrip() if exponent else typed).lower()
    digits = typed.replace(",", "") if _GROUPED.fullmatch(typed) else typed
    try:
        work = math.inf if typed + exponent == "never" else float(digits + exponent)
    except ValueError:
        never = ", or 'never'" * (what == "a threshold")
        raise ValueError(
            f"{what} is a number such as 50,000, 50k or 5e4{never}; got {text!r}"
        ) from None
    return int(work) if work.is_integer() else work


def as_text(work: float) -> str:
    if work == math.inf:
        return "never"
    return format_size(work) if work == int(work) else repr(work)
