"""JSON without what Python would let pass: a repeated key, or a number beyond any float."""

import json
import math
from typing import Any

_MOST_DIGITS = 310  # float64 ends at 1.8e308


def parse_json(content: str | bytes) -> Any:
    return json.loads(content, object_pairs_hook=_without_repeats, parse_int=whole)


def whole(digits: str) -> int:
    """A whole number that can also be held as a float."""
    if len(digits) > _MOST_DIGITS or math.isinf(float(digits)):
        raise ValueError(f"the number {digits[:20]}... is too large: it has {len(digits):,} digits")
    return int(digits)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {key!r:.80} appears twice in one object")
        fields[key] = value
    return fields
