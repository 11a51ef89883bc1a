"""Running a call that Python has checked, and remembering it so that the next one skips Python."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.known_calls import AnySize
from perfkit._kernels.numbers import converter
from perfkit._kernels.plans import Plan, Step
from perfkit._ops.call_tables import TableMaker
from perfkit._ops.dispatch import Route
from perfkit._ops.operation import OWN

Arrays = tuple[np.ndarray, ...]


class Arguments(NamedTuple):
    """A call as it was made, and how a kernel's inputs come from its operands."""

    table: TableMaker
    given: tuple[Any, ...]  # out, then the operands
    places: Sequence[int] | None  # of each input among those; None where some are computed
    numbers: Mapping[int, np.dtype] = {}  # by place, the dtype in which a number is read
    inputs_of: Callable[[Sequence[Any]], Arrays | None] = tuple

    def _placed(self, steps: Sequence[Step]) -> list[Step] | None:
        """The steps, on the arguments in place of the inputs. None if Python has to make those."""
        numbers = self.numbers.items()
        if self.places is None or not all(converter(type(self.given[k]), t) for k, t in numbers):
            return None
        places = dict(enumerate((0, *self.places)))
        return [step._replace(operands=[places.get(k, k) for k in step.operands]) for step in steps]

    def run_at_any_size(
        self, step: Step, route: Route, result: np.ndarray, arrays: AnySize, in_place: bool = False
    ) -> Any:
        """Teach the table a plan for all sizes, and try it. None if it does not suit this call."""
        if not (steps := self._placed([step])):
            return None
        own = [
            c if impl in OWN else 0 for impl, c in zip(route.impls, route.thread_modes, strict=True)
        ]
        known, plan = self.table(), Plan(steps, own, route.limits)
        known.add(plan, self.given, result, self.numbers, in_place=in_place, any_size=arrays)
        return known.call(*self.given)

    def remember(
        self, plan: Plan, result: np.ndarray, in_place: bool = False, is_fallback: bool = False
    ) -> None:
        """For a plan on the result and the inputs, in just these layouts."""
        if steps := self._placed(plan.steps):
            placed = Plan(steps, plan.thread_modes)
            self.table().add(
                placed, self.given, result, self.numbers, in_place=in_place, is_fallback=is_fallback
            )
        else:
            self.remember_function(
                lambda _, inputs, out: not plan.run(out, *inputs), result, in_place, is_fallback
            )

    def remember_function(
        self, compute: Callable[..., bool], result: np.ndarray, in_place: bool = False,
        is_fallback: bool = False,
    ) -> None:  # fmt: skip
        """`compute(operands, inputs, out)` returns whether it could."""
        inputs_of, is_scalar = self.inputs_of, self.given[0] is None and not result.ndim

        def run(out: np.ndarray, *operands: Any) -> Any:
            inputs = inputs_of(operands)
            if inputs is None or not compute(operands, inputs, out):
                return None
            return out[()] if is_scalar else out

        self.table().add(run, self.given, result, in_place=in_place, is_fallback=is_fallback)


def are_alike(arrays: Sequence[np.ndarray]) -> bool:
    """Whether they are contiguous in one order, and have one shape with some axes."""
    in_order = all(x.flags.c_contiguous for x in arrays) or all(
        x.flags.f_contiguous for x in arrays
    )
    return in_order and all(x.ndim and x.shape == arrays[0].shape for x in arrays)
