"""A suite for pytest-benchmark or pytest-codspeed, run by pytest with our fixture for theirs."""

import inspect
import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

from perfkit._measure.job import Function
from perfkit._measure.sampling.trust import describe_error
from perfkit._measure.suites.entries import Call, Entry, Listing, Skipped, clock_of, parameter
from perfkit._measure.suites.finding import Suite

_NAMES = ("benchmark", "codspeed_benchmark")  # of the fixtures, and of the markers
# These would time, trace, move or interrupt a test. Their options are still accepted.
_RIVALS = ("benchmark", "codspeed", "xdist", "pytest_cov", "timeout", "rerunfailures")

Use = Callable[[Call], object]


class PytestRunner:
    """It is a plugin of the one session that it starts, and of no other."""

    def __init__(self, suite: Suite, scratch: Path, seed: Callable[[], None]) -> None:
        self._suite, self._scratch, self._seed = suite, scratch, seed
        self._listing = Listing([], {}, defaultdict(list))
        self._items: dict[str, pytest.Item] = {}
        self._errors: list[BaseException] = []
        self._fixture: Fixture | None = None

    def collect(self, wanted: list[Entry] | None, use: Callable[[Listing], object]) -> None:
        suite, self._use_listing = self._suite, use
        words = [suite.path + suite.node, "-k", suite.select or ""]
        if wanted:
            words = list(dict.fromkeys(str(Path(suite.root, entry.module)) for entry in wanted))
        words += ["--capture=no", "--tb=no", "--continue-on-collection-errors"]
        with redirect_stderr(said := io.StringIO()):
            status = pytest.main([*words, "-o", f"cache_dir={self._scratch}"], [self])
        lines = [line for line in said.getvalue().splitlines() if line.strip()]
        telling = [line for line in lines if line.startswith("E ") or "error:" in line] or lines
        cause = "".join(telling[-1:]).removeprefix("E ").strip() or f"exit status {int(status)}"
        where = " in a conftest.py, which is the working tree's" * (
            "conftest" in "".join(lines[:1])
        )
        raise RuntimeError(f"pytest could not start{where}: {cause}")

    def ready(self, entry: Entry) -> None:
        """Each process has to set up the fixtures anew."""

    def run(self, entry: Entry, use: Use) -> None:
        item: Any = self._items[entry.label]
        self._fixture = fixture = Fixture(item, use)
        test, self._errors = item.obj, []
        if set(_NAMES).isdisjoint(item.fixturenames):  # it is only marked, so it is timed whole
            item.obj = lambda **given: fixture._hand_over(Call(partial(test, **given), tuple))
        self._seed()
        try:
            # The next test is unknown when this one ends, so wider fixtures end only now.
            item.session._setupstate.teardown_exact(item)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        finally:
            item.obj = test
        if self._errors:
            raise self._errors[0]
        if not fixture.is_used:
            raise Skipped("they never call the benchmark fixture, or a conftest.py replaces it")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any, args: list[str]) -> Iterator[None]:
        early_config.known_args_namespace.cov_source = []  # or coverage would start here
        absent = (name for name in _RIVALS[:2] if not early_config.pluginmanager.has_plugin(name))
        args[:] = _without_options(args, tuple(f"--{name}" for name in absent))
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        config.option.numprocesses, config.option.dist, config.option.maxfail = 0, "no", 0
        for name in filter(config.pluginmanager.has_plugin, _RIVALS):
            config.pluginmanager.unregister(name=name)
        for name in (*_NAMES, "timeout", "flaky", "xdist_group"):
            config.addinivalue_line("markers", name)
        yield

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Of two fixtures with one name, the later is used."""

        def benchmark(_: object) -> Fixture | None:
            return self._fixture

        fixtures = {name: pytest.fixture(name=name)(benchmark) for name in _NAMES}
        session.config.pluginmanager.register(type("Fixtures", (), fixtures)())

    def pytest_collectstart(self) -> None:
        self._seed()

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo:
            error = call.excinfo.value
            self._listing.broken[self._module_of(node)] = describe_error(error.__cause__ or error)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._listing.passed_over["the suite skips them"].append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        item: Any
        for item in session.items:
            has_fixture = not set(_NAMES).isdisjoint(getattr(item, "fixturenames", ()))
            if not (has_fixture or any(map(item.get_closest_marker, _NAMES))):
                continue
            module = self._module_of(item)
            label = f"{module}::{self._suite.plain(item.nodeid.partition('::')[2])}"
            if not has_fixture and inspect.iscoroutinefunction(item.obj):
                self._listing.passed_over["they are coroutines with no fixture"].append(label)
                continue
            given = item.callspec.params if hasattr(item, "callspec") else {}
            parameters = {
                key: parameter(_text_of(item, key, self._suite), given[key]) for key in given
            }
            self._items[label] = item
            self._listing.entries.append(Entry(label, label.partition("[")[0], module, parameters))
        self._use_listing(self._listing)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Any:
        report = (yield).get_result()
        if report.skipped:
            self._errors.append(Skipped("the suite skips them"))
        elif report.failed:
            self._errors.append(call.excinfo.value if call.excinfo else AssertionError("XPASS"))

    def _module_of(self, node: Any) -> str:
        return Path(os.path.relpath(node.path, self._suite.root)).as_posix()


class Fixture:
    """What a test gets as `benchmark`. It has no statistics to offer."""

    enabled, disabled, stats = False, True, None

    def __init__(self, item: pytest.Item, use: Use) -> None:
        marker = item.get_closest_marker("benchmark")
        self._options: Mapping[str, Any] = marker.kwargs if marker else {}
        self.name, self.fullname, self.group = item.name, item.nodeid, self._options.get("group")
        self.extra_info: dict[str, Any] = {}
        self._use, self.is_used = use, False

    def __call__(self, target: Function, /, *args: Any, **kwargs: Any) -> Any:
        function = partial(target, **kwargs) if kwargs else target
        self._hand_over(Call(function, lambda: args))
        return function(*args)

    def pedantic(
        self,
        target: Function,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Function | None = None,
        teardown: Function | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        given: list[Any] = []  # the arguments of the latest call
        returned = [None]

        def finish() -> None:
            if given and teardown:
                teardown(*given[0], **given[1])

        def renew() -> tuple[Any, ...]:
            finish()
            given[:] = (setup and setup()) or (args, kwargs or {})
            return ()

        def call() -> None:
            returned[0] = target(*given[0], **given[1])

        is_single = not setup and rounds * iterations + warmup_rounds == 1
        if not (setup or teardown or is_single):
            return self(target, *args, **kwargs or {})
        self._hand_over(Call(call, renew, renews=True, is_single=is_single))
        finish()
        return returned[0]

    def _hand_over(self, call: Call) -> None:
        if self.is_used:
            raise RuntimeError("a test can use the benchmark fixture only once")
        self.is_used = True
        collects = False if self._options.get("disable_gc") else None
        self._use(call._replace(clock=clock_of(self._options.get("timer")), gc=collects))


def _without_options(words: list[str], starts: tuple[str, ...]) -> list[str]:
    """And without the value that follows one."""
    return [
        word
        for last, word in pairwise(["", *words])
        if not word.startswith(starts)
        and not (last.startswith(starts) and "=" not in last and _is_value(word))
    ]


def _is_value(word: str) -> bool:
    return not word.startswith("-") and not Path(word.partition("::")[0]).exists()


def _text_of(item: Any, key: str, suite: Suite) -> str:
    """Another object's text may hold its address, so its place among the values stands for it."""
    value = item.callspec.params[key]
    text = getattr(value, "__name__", None) or suite.plain(repr(value))
    return text if len(text) < 60 and " at 0x" not in text else f"{key}{item.callspec.indices[key]}"
