"""`perfkit race --widgets`: how quickly the widgets answer in a browser."""

from functools import partial

from perfkit._cli.lab import shipped_notebooks
from perfkit._cli.race_checks import Check, figures_table, run_checks


def check_widgets(only: list[str], processes: int, as_json: bool) -> None:
    from perfkit._self_checks import widgets

    checks = {
        "tuner": widgets.tuner,
        "explorer": widgets.explorer,
        "stop": widgets.stop_while_compiling,
        "live": widgets.live,
        "tour": lambda: widgets.saved_tour(shipped_notebooks()[0]),
    }
    repeated = {name: partial(widgets.repeated, each, processes) for name, each in checks.items()}
    run_checks({name: Check(each, figures_table) for name, each in repeated.items()}, only, as_json)
