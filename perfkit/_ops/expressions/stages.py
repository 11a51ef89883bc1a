"""A reduction inside an expression is computed first, and the rest then reads it by a name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._ops import labels
from perfkit._ops.expressions.parser import parse


class Staged:
    """It stands among the tables of known calls. `run` takes a text, its operands and `out`."""

    def __init__(self, expression: str, run: Callable[[str, dict[str, Any], Any], Any]) -> None:
        found = parse(expression)
        assert found.stage
        self._stage, self._run, self._names = found.stage, run, {*found.names}
        self.names, self.records = found.names, ()
        self._inner = parse(found.stage.text).names
        self._outer = [name for name in parse(found.stage.rest).names if name != found.stage.name]

    def call_by_name(self, out: Any, operands: dict[str, Any]) -> Any:
        if operands.keys() != self._names:
            return None
        for x in operands.values():
            if type(x) is not np.ndarray and hasattr(x, "shape"):
                labels.check_elementwise("evaluate", list(operands.values()))
        text, name, rest, axis, keepdims = self._stage
        inner = {each: operands[each] for each in self._inner}
        value = self._run(text, inner, None)
        if keepdims:
            axes = range(max(map(np.ndim, inner.values()), default=0)) if axis is None else [axis]
            value = np.expand_dims(value, tuple(axes))
        outer = {each: operands[each] for each in self._outer}
        outer[name] = value if outer else np.asanyarray(value)  # a kernel needs one array
        return self._run(rest, outer, out)
