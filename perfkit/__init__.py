"""Find where implementations cross over, tune the threshold, and dispatch by it."""

from functools import partial as _partial
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from perfkit._machine import missing_numba as _missing_numba
from perfkit._machine import services as _services
from perfkit._machine.locks import loading as _loading

if _TYPE_CHECKING:
    from perfkit import perfplot, thresholds
    from perfkit._audit.auditing import audit
    from perfkit._audit.recording import record
    from perfkit._diff.diffing import diff
    from perfkit._diff.history.bisecting import bisect
    from perfkit._explain import explain
    from perfkit._fleet import fleet
    from perfkit._formats import from_perfplot, load
    from perfkit._formats.matrices import read_matrix
    from perfkit._machine.grid import sizes
    from perfkit._machine.threads import get_num_threads, set_num_threads
    from perfkit._measure import MismatchError, sweep, sweep2d
    from perfkit._measure.profiling.profiling import profile
    from perfkit._op_tuning.tuning import tune
    from perfkit._ops import (
        adamw_step,
        add,
        addmm,
        argmax,
        argmin,
        at,
        divide,
        evaluate,
        exp,
        implementations,
        is_float,
        is_int,
        logsumexp,
        matmul,
        mean,
        multiply,
        parallel_for,
        relu,
        sgd_step,
        sigmoid,
        softmax,
        sspaddmm,
        subtract,
        sum,
        sum_by,
        tanh,
        transpose,
        var,
    )
    from perfkit._ops import max as max
    from perfkit._ops import min as min
    from perfkit._results import Crossover, Result
    from perfkit._results.cases import Cases
    from perfkit._results.choosing.constant import best_threshold
    from perfkit._results.choosing.dispatch import dispatcher
    from perfkit._results.choosing.regret import regret
    from perfkit._results.comparing.comparison import compare
    from perfkit._results.explaining.cliffs import Cliff
    from perfkit._results.map import Map
    from perfkit._results.stats.pooling import combine
    from perfkit._roofs import roofs
    from perfkit._rules.rule import Choice
    from perfkit._studies.catalog import list_studies, study
    from perfkit._studies.samples import sample_matrix
    from perfkit._tuning.decorator import tunable
    from perfkit._widgets.explorer import explore
    from perfkit._widgets.tuning import tuner

__version__ = "0.1.0"

__all__ = [
    "Cases",
    "Choice",
    "Cliff",
    "Crossover",
    "Map",
    "MismatchError",
    "Result",
    "adamw_step",
    "add",
    "addmm",
    "argmax",
    "argmin",
    "at",
    "audit",
    "best_threshold",
    "bisect",
    "combine",
    "compare",
    "diff",
    "dispatcher",
    "divide",
    "evaluate",
    "exp",
    "explain",
    "explore",
    "fleet",
    "from_perfplot",
    "get_num_threads",
    "implementations",
    "is_float",
    "is_int",
    "list_studies",
    "load",
    "logsumexp",
    "matmul",
    "mean",
    "multiply",
    "parallel_for",
    "perfplot",
    "profile",
    "read_matrix",
    "record",
    "regret",
    "relu",
    "roofs",
    "sample_matrix",
    "set_num_threads",
    "sgd_step",
    "sigmoid",
    "sizes",
    "softmax",
    "sspaddmm",
    "study",
    "subtract",
    "sum",
    "sum_by",
    "sweep",
    "sweep2d",
    "tanh",
    "thresholds",
    "transpose",
    "tunable",
    "tune",
    "tuner",
    "var",
]
_NOT_IN_ALL = ("max", "min")  # public, but `import *` must not replace Python's own

# Names load on first use, which keeps `import perfkit` free of Numba, matplotlib and widgets.
_NAMES_BY_MODULE = {
    "_machine.threads": "get_num_threads set_num_threads",
    "_audit.auditing": "audit",
    "_audit.recording": "record",
    "_diff.diffing": "diff",
    "_diff.history.bisecting": "bisect",
    "_explain": "explain",
    "_roofs": "roofs",
    "_tuning.decorator": "tunable",
    "_rules.rule": "Choice",
    "_machine.grid": "sizes",
    "_measure": "MismatchError sweep sweep2d",
    "_measure.profiling.profiling": "profile",
    "_results.cases": "Cases",
    "_results.explaining.cliffs": "Cliff",
    "_results.comparing.comparison": "compare",
    "_results.choosing.constant": "best_threshold",
    "_results.choosing.dispatch": "dispatcher",
    "_results.map": "Map",
    "_results.stats.pooling": "combine",
    "_results.choosing.regret": "regret",
    "_formats": "from_perfplot load",
    "_formats.matrices": "read_matrix",
    "_ops": """
        adamw_step add addmm at divide evaluate exp implementations is_float is_int matmul
        mean multiply parallel_for relu sgd_step sigmoid sspaddmm subtract sum tanh transpose
        argmax argmin logsumexp max min softmax sum_by var
    """,
    "_results": "Crossover Result",
    "_studies.catalog": "list_studies study",
    "_op_tuning.tuning": "tune",
    "_fleet": "fleet",
    "_studies.samples": "sample_matrix",
    "_widgets.explorer": "explore",
    "_widgets.tuning": "tuner",
}
_PUBLIC_MODULES = ("perfplot", "thresholds")
_SERVICES = {
    "advice": "_results.wording.recommendation:advice",
    "answer": "_results.choosing.answering:answer_of",
    "export": "_results.choosing.exporting:export",
    "load": "_formats.loading:load_alike",
    "save": "_formats.saving:save",
    "from perfplot": "_formats.perfplot_bridge:from_perfplot",
    "to perfplot": "_formats.perfplot_bridge:to_perfplot",
    "measured roofs": "_roofs:roofs",
    "stored roofs": "_roofs:stored",
    "plot sweep": "_plots.curves:plot",
    "show sweep": "_plots.curves:show",
    "display sweep": "_plots.display:mimebundle",
    "display profile": "_widgets.profile_view:show",
    "plot history": "_plots.history:plot",
    "draw history": "_plots.history:picture",
    "plot audit": "_plots.audit:plot",
    "draw audit": "_plots.audit:picture",
    "display audit": "_plots.audit:mimebundle",
    "plot map": "_plots.maps:plot",
    "show map": "_plots.maps:show",
    "display map": "_plots.maps:mimebundle",
    "plot cases": "_plots.cases:plot",
    "show cases": "_plots.cases:show",
    "display cases": "_plots.cases:mimebundle",
}


def _load(module: str) -> _Any:
    with _loading:
        return _import_module(f"perfkit.{module}")


def _provider(target: str) -> _Any:
    module, name = target.split(":")
    return getattr(_load(module), name)


_services.providers.update({name: _partial(_provider, each) for name, each in _SERVICES.items()})

if not _TYPE_CHECKING:  # a visible __getattr__ would hide misspelt names from type checkers

    def __getattr__(name: str) -> object:
        if name in _PUBLIC_MODULES:
            return _load(name)
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                try:
                    value = globals()[name] = getattr(_load(module), name)
                except ImportError as error:
                    if not _missing_numba.is_about_numba(error):
                        raise
                    return _missing_numba.refusing(name, error)
                return value
        raise AttributeError(f"module 'perfkit' has no attribute {name!r}")


def load_ipython_extension(ipython: object) -> None:
    """Add the `%%sweep` cell magic. `%load_ext perfkit` calls this."""
    _load("_widgets.magic").register(ipython)


def __dir__() -> list[str]:
    return [*__all__, *_NOT_IN_ALL, "__version__"]
