"""`fleet`, the way in."""

import warnings
from collections.abc import Callable, Iterable, Iterator, KeysView, ValuesView
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import DTypeLike

from perfkit._audit.auditing import audit
from perfkit._audit.report import Audit
from perfkit._fleet.outcome import ByHost, TuningByHost, named_after
from perfkit._fleet.packing import run_study
from perfkit._fleet.visits import HostLostError, on_each_host
from perfkit._machine.functions import plain_signature
from perfkit._machine.threads import checked_count
from perfkit._measure import sweep
from perfkit._measure.job import Kernels, checked_seconds, require_function
from perfkit._studies.definition import Study

# Operations and studies are imported where they are used, since a sweep needs no Numba.
if TYPE_CHECKING:
    from perfkit._op_tuning.tuning import Op

Outcome = TypeVar("Outcome", bound=ByHost[Any])

_SPARE_S = 600.0  # for starting, compiling, and sweeps without a budget
_START_S = 30.0  # for each of processes=
_LONGEST_S = 1e6


def fleet(
    client: Any, *, host_of: Callable[[Any], str] | None = None, host_timeout: float | None = None
) -> "Fleet":
    """The hosts of a Dask cluster, to sweep or tune on each. Needs the `dask` extra.

    Args:
        client: A `distributed.Client`.
        host_of: Runs on each worker, is given the `distributed.Worker`, and names its host. By
            default that is the system's host name, which containers on one machine do not share.
        host_timeout: The seconds for which a host may measure, and may wait for its turn before
            that. By default ten minutes plus twice the budget, and more for `processes=`.
    """
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            "fleet needs Dask distributed, from the 'dask' extra: pip install '.[dask]' in a clone"
        ) from error
    if not isinstance(client, Client):
        raise TypeError(f"fleet takes a distributed.Client, got {type(client).__name__}")
    if client.asynchronous:
        raise ValueError("fleet blocks until the hosts are done: use Client(asynchronous=False)")
    if host_of is not None:
        require_function("host_of", host_of)
    return Fleet(client, host_of, checked_seconds("host_timeout", host_timeout))


class Fleet:
    """Measures on the hosts that the cluster has at each call, once on each."""

    def __init__(
        self, client: Any, host_of: Callable[[Any], str] | None, host_timeout: float | None
    ) -> None:
        self._client, self._host_of, self._host_timeout = client, host_of, host_timeout

    def sweep(self, kernels: Kernels | Study | str, *args: Any, **options: Any) -> ByHost[Any]:
        """`perfkit.sweep` on each host; or, given a study or its name and keywords, its `run`.

        A host that fails is left out, and named in `.lost` and in a warning. An error is raised
        only if no host has a result. Ctrl-C returns the hosts that are done.
        """
        run: Callable[..., Any]
        if args and isinstance(kernels, Study | str):
            raise TypeError("a study takes keywords only, such as n_range= or budget=")
        if isinstance(kernels, str):
            from perfkit._studies.catalog import list_studies

            if kernels not in list_studies():
                raise ValueError(f"unknown study {kernels!r}; see list_studies()")
            run, budget = partial(run_study, kernels), options.get("budget")
        elif isinstance(kernels, Study):
            run, budget = kernels.run, options.get("budget", kernels._options.get("budget"))
        else:
            options = dict(plain_signature(sweep).bind(kernels, *args, **options).arguments)
            run, budget = sweep, options.get("budget")
        if options.get("on_event") is not None:
            raise ValueError("on_event= cannot listen to a sweep on another host")
        show_progress = options.pop("show_progress", True)
        options = {name: _sendable(value) for name, value in options.items()}
        call = partial(run, **options, show_progress=False)
        return self._run(ByHost, call, budget, show_progress, _beside_budget(options))

    def audit(self, *args: Any, **options: Any) -> Audit:
        """`perfkit.audit` on each host, judged together. Failures are as for `sweep`."""
        args, options = tuple(map(_sendable, args)), {k: _sendable(v) for k, v in options.items()}
        given = plain_signature(audit).bind(*args, **options)
        given.apply_defaults()
        call = partial(_audited, *args, **{**options, "show_progress": False})
        budget, show_progress = given.arguments["budget"], options.get("show_progress", True)
        extra_s = _beside_budget({**options, "processes": given.arguments["processes"]})
        return audit(
            *args, **options, results=self._run(ByHost, call, budget, show_progress, extra_s)
        )

    def tune(
        self,
        ops: "Op | Iterable[Op] | None" = None,
        budget: float = 60,
        save: bool = True,
        *,
        dtypes: DTypeLike | Iterable[DTypeLike] = ("float32", "float64"),
        show_progress: bool = True,
    ) -> TuningByHost:
        """`perfkit.tune` on each host, which stores its own rules. Failures are as for `sweep`."""
        from perfkit._op_tuning.tuning import subjects_of, tune

        ops, dtypes = _sendable(ops), _sendable(dtypes)
        subjects = list(subjects_of(ops, dtypes))  # a wrong name fails here, and not on every host
        names = None if ops is None else [operation.name for operation, _ in subjects]
        call = partial(tune, names, budget, save, dtypes=dtypes, show_progress=False)
        return self._run(TuningByHost, call, budget, show_progress)

    def _run(
        self,
        kind: type[Outcome],
        call: Callable[[], Any],
        budget: Any,
        show_progress: bool,
        extra_s: float = 0,
    ) -> Outcome:
        usual_s = _SPARE_S + extra_s + 2 * (checked_seconds("budget", budget) or 0)
        limit_s = min(self._host_timeout or usual_s, _LONGEST_S)
        found, errors = on_each_host(self._client, self._host_of, call, limit_s, show_progress)
        outcome = kind(
            {host: named_after(host, value) for host, value in found.items()},
            {host: _reason(error) for host, error in errors.items()},
        )
        if not found:
            raised = (error for error in errors.values() if not isinstance(error, HostLostError))
            if error := next(raised, None):
                error.add_note("\n".join(outcome.warnings))
                raise error
            raise RuntimeError("\n".join(["no host has a result", *outcome.warnings]))
        for warning in outcome.warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
        return outcome


def _audited(*args: Any, **options: Any) -> Any:
    return audit(*args, **options).result


def _beside_budget(options: dict[str, Any]) -> float:
    """The seconds for starting processes, and for idling between them."""
    over = checked_seconds("over", options.get("over") or None) or 0
    return over + _START_S * (checked_count(options.get("processes") or 1, "processes") - 1)


def _sendable(value: Any) -> Any:
    """Generators and views of a dict cannot be pickled."""
    return list(value) if isinstance(value, Iterator | KeysView | ValuesView) else value


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, HostLostError) else f"{type(error).__name__}: {error}"
