"""The fields of a JSON object, checked as they are taken, so that an error names the field."""

import re
import reprlib
from typing import Any

_KINDS: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "number": (int, float),
    "figure": (int, float),
    "whole number": (int,),
    "true or false": (bool,),
    "object": (dict,),
    "list": (list,),
}
_QUOTED_FIGURE = re.compile(r"|NaN|-?Infinity|-?[0-9]++\.?[0-9]*(?:[eE][+-]?[0-9]+)?")


class Fields:
    """A kind that ends in ? may be null or absent.

    A "figure" is a number that may stand in quotes, which is how other tools write NaN.
    """

    def __init__(self, values: Any, place: str = "") -> None:
        if not isinstance(values, dict):
            raise ValueError(f"{place or 'the file'} is not a JSON object")
        self.values: dict[str, Any] = values
        self.place = place

    def one(self, key: str, kind: str) -> Any:
        if key not in self.values and not kind.endswith("?"):
            raise ValueError(f"the field {self.name(key)} is missing")
        return checked(self.values.get(key), kind, self.name(key))

    def many(self, key: str, kind: str, outer: str = "list") -> Any:
        values = self.one(key, outer)
        return values and each_checked(values, kind, self.name(key))

    def child(self, key: str, kind: str = "object") -> "Fields":
        return Fields(self.one(key, kind) or {}, self.name(key))

    def children(self, key: str, outer: str = "list") -> list["Fields"]:
        objects = enumerate(self.many(key, "object", outer) or [])
        return [Fields(values, f"{self.name(key)}[{i}]") for i, values in objects]

    def remark(self, key: str) -> str:
        """A field that is only ever shown, whatever it holds."""
        return str(self.values.get(key) or "")

    def name(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key


def each_checked(values: Any, kind: str, name: str) -> list[Any]:
    return [checked(v, kind, f"{name}[{i}]") for i, v in enumerate(checked(values, "list", name))]


def checked(value: Any, kind: str, name: str) -> Any:
    plain = kind.removesuffix("?")
    if type(value) in _KINDS[plain] or (value is None and plain != kind):
        return value
    if plain == "whole number" and isinstance(value, float) and value.is_integer():
        return int(value)
    if plain == "figure" and isinstance(value, str) and _QUOTED_FIGURE.fullmatch(value):
        return float(value or "nan")
    expected = plain.replace("figure", "number")
    raise ValueError(f"the field {name} holds {reprlib.repr(value)}; expected: {expected}")
