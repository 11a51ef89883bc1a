"""The numbers and parameters that benchmarks carry in their names."""

import math
import re
from collections.abc import Iterable

_SIZE = re.compile(r"([+-]?(?:\d++\.?\d*|\.\d+)(?:e[+-]?\d+)?) ?(?:([kmg])(i?b|i)?|b)?", re.I)
_POWER = re.compile(r"(\d{1,3}) ?(?:\*\*|\^) ?(\d{1,2})|(\d{1,3}) ?<< ?(\d{1,2})")
_GROUPED = re.compile(r"\d{1,3}([_, ]\d{3})+")
# A value runs on through any operator, so that the 10 of `10 ** 3` is never taken for all of it.
_ASSIGNED = re.compile(
    r"(?<![^\s,;(\[])([^\W\d]\w*+) ?= ?(\d(?: ?(?:[*/%^+x\u00d7]|\*\*|//|<<|>>) ?(?=[\d(])"
    r"| - (?=\d)| ?[*/]+ ?(?=\w)|[\w.*^+-]|,(?=\d{3}\b)| (?=\d{3}\b|\w+illion|thousand|if ))*+)"
)
_NUMPY_SCALAR = re.compile(r"np\.(?:u?int|float|str_)\d*\((.*)\)")
_SIZE_NAME = re.compile(r"n|.*size.*|(.*[_ ])?(len|length|count|dim|elements|items|bytes)", re.I)


def is_size_name(name: str) -> bool:
    return bool(_SIZE_NAME.fullmatch(name[:200]))


def as_number(text: str) -> float | None:
    """A parameter as a number: 512, 1e6, 10k (10,000), 4kB or 4KiB (4,096). Otherwise None."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        return None
    power = " kmg".index((match[2] or " ").lower())
    value: float = float(match[1]) * (1024 if match[3] else 1000) ** power
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**62 else value


def plain_digits(text: str) -> str:
    """10**6, 5 * 1000, 1 << 10 and 1,000,000 as plain digits. Other text stays as it is."""
    factors = re.split(r"(?<![* ]) ?\*(?!\*) ?", text[:100])
    for place, factor in enumerate(factors):
        if (power := _POWER.fullmatch(factor)) and (power[1] or len(factors) == 1):
            value = int(power[1]) ** int(power[2]) if power[1] else int(power[3]) << int(power[4])
            factors[place] = str(value)
        elif _GROUPED.fullmatch(factor):
            factors[place] = re.sub("[_, ]", "", factor)
    is_whole = len(text) <= 100 and all(map(str.isdecimal, factors))
    return str(math.prod(map(int, factors))) if is_whole else text


def plain_value(shown: str) -> str:
    """A parameter that Python printed, without quotes or NumPy's `np.int64(...)`."""
    inner = match[1] if (match := _NUMPY_SCALAR.fullmatch(shown)) else shown
    return re.sub(r"^(['\"])(.*)\1$", r"\2", inner)


def split_name(parts: Iterable[str]) -> tuple[str, dict[str, str], str]:
    """The name, parameters and group in `Sort/radix/size=10/4`. Bare numbers are arg1, arg2..."""
    first, *rest = parts
    words, parameters, bare = [first], {}, 0
    for part in rest:
        named = re.fullmatch(r"(\w[\w -]*)(?:=|:(?!:)) ?(.+)", part)
        if named and named[1] not in parameters:
            parameters[named[1]] = named[2]
        elif as_number(part) is not None:
            bare += 1
            parameters[f"arg{bare}"] = part
        else:
            words.append(part)
    return "/".join(words), parameters, first if words[1:] else ""


def split_label(label: str) -> tuple[str, dict[str, str]]:
    """The name and parameters in free text such as `numpy, n=1000` or `numpy (n=1000)`."""
    parameters = {name: plain_digits(value) for name, value in _ASSIGNED.findall(label)}
    if not parameters:
        return label, {}
    rest = re.sub(r"[(\[][\s,;]*+[)\]]", "", _ASSIGNED.sub("", label))
    return " ".join(rest.split()).strip(" ,;:-"), parameters


def some(words: Iterable[str], most: int = 6) -> str:
    """The first few, for a message."""
    distinct = list(dict.fromkeys(words))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more
