"""An asv suite, found and set up by asv's own runner."""

import hashlib
import itertools
import pickle
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from asv_runner import discovery
from asv_runner.benchmarks import mark
from asv_runner.benchmarks._base import Benchmark

from perfkit._measure.sampling.trust import describe_error
from perfkit._measure.suites.entries import Call, Entry, Listing, Skipped, clock_of, parameter
from perfkit._measure.suites.finding import Suite, is_selected


class _Memory(Benchmark):  # type: ignore[misc]
    """asv finds these only where Pympler is installed, and they are to be named anyway."""

    name_regex = re.compile("Mem[A-Z_].|mem_.")


discovery.benchmark_types.append(_Memory)


class AsvRunner:
    """`scratch` is a folder that later processes share, and `seed` runs before the suite's code."""

    def __init__(self, suite: Suite, scratch: Path, seed: Callable[[], None]) -> None:
        self._suite, self._scratch, self._seed = suite, scratch, seed
        self._root = Path(suite.root)

    def collect(self, wanted: list[Entry] | None, use: Callable[[Listing], object]) -> None:
        discovery.update_sys_path(str(self._root))
        listing = Listing([], {}, defaultdict(list))
        modules = self._modules(self._root) if wanted is None else (e.module for e in wanted)
        for module in dict.fromkeys(modules):
            self._seed()
            try:
                is_package = hasattr(import_module(module), "__path__")
                if wanted is None:
                    (self._list_package if is_package else self._list)(module, listing)
            except (Exception, SystemExit) as error:
                listing.broken[module] = describe_error(error)
        use(listing if wanted is None else listing._replace(entries=wanted))

    def ready(self, entry: Entry) -> None:
        self._cache_of(self._benchmark(entry))

    def run(self, entry: Entry, use: Callable[[Call], object]) -> None:
        benchmark = self._benchmark(entry)
        cache = self._cache_of(benchmark)
        with chdir(cache.parent) if cache else nullcontext():  # it may have written files there
            benchmark.set_cache(cache and pickle.loads(cache.read_bytes()))
            self._seed()
            is_skipped = benchmark.do_setup()
            try:
                if is_skipped:
                    raise Skipped("the suite skips them")
                use(self._call(benchmark))
            except mark.SkipNotImplemented:
                raise Skipped("the suite skips them") from None
            finally:
                if not is_skipped:
                    benchmark.do_teardown()

    def _modules(self, folder: Path) -> Iterator[str]:
        """Each package comes before what it holds. Nothing is imported."""
        package, named = self._name_of(folder), Path(self._suite.path)
        if folder.is_relative_to(named):
            yield package
        for each in pkgutil.iter_modules([str(folder)]):
            if each.ispkg:
                yield from self._modules(folder / each.name)
            elif (folder / f"{each.name}.py").is_relative_to(named):
                yield f"{package}.{each.name}"

    def _name_of(self, folder: Path) -> str:
        return ".".join(folder.relative_to(self._root.parent).parts)

    def _list_package(self, name: str, listing: Listing) -> None:
        """Without its modules, which have their own turn and may not import."""
        names = vars(sys.modules[name])
        path, names["__path__"] = names["__path__"], []
        try:
            self._list(name, listing)
        finally:
            names["__path__"] = path

    def _list(self, module: str, listing: Listing) -> None:
        known = {entry.name for entry in listing.entries}
        for found in list(discovery.disc_benchmarks(module)):
            if found.name in known:
                continue
            known.add(found.name)
            if found.type != "time":
                if is_selected(self._suite.select, found.name):
                    listing.passed_over["they measure something other than time"].append(found.name)
                continue
            columns = (
                map(parameter, map(self._suite.plain, texts), values)
                for texts, values in zip(found.params, found._params, strict=True)
            )
            timeout = found.timeout or self._suite.timeout
            for place, values in enumerate(itertools.product(*columns)):
                texts = ", ".join(text for text, _ in values)
                label = f"{found.name}({texts})" if values else found.name
                parameters = dict(zip(found.param_names, values, strict=True))
                if is_selected(self._suite.select, label):
                    listing.entries.append(
                        Entry(label, found.name, module, parameters, timeout, place)
                    )

    def _benchmark(self, entry: Entry) -> Any:
        """A new one, since its instance keeps what `setup` made."""
        if not hasattr(Benchmark, "set_cache"):
            raise ImportError("this Python has an asv_runner before 0.3; upgrade or remove it")
        finders = list(sys.meta_path)
        try:
            if entry.name.startswith(entry.module.partition(".")[2]) and "-" not in entry.name:
                found = discovery.get_benchmark_from_name(str(self._root), entry.name)
            else:  # by `benchmark_name`, which asv would seek in every module
                found = next(
                    b for b in discovery.disc_benchmarks(entry.module) if b.name == entry.name
                )
        finally:
            sys.meta_path[:] = finders
        found.set_param_idx(entry.place)
        return found

    def _cache_of(self, benchmark: Any) -> Path | None:
        if benchmark.setup_cache_key is None:
            return None
        name = hashlib.sha256(benchmark.setup_cache_key.encode()).hexdigest()[:16]
        if not (file := self._scratch / name / "cache.pickle").exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with chdir(file.parent):
                self._seed()
                file.write_bytes(pickle.dumps(benchmark.do_setup_cache()))
        return file

    def _call(self, benchmark: Any) -> Call:
        """As asv does, it sets up before every call, and times with the collector off."""
        arguments, spent = benchmark._build_params(), [0.0]

        def setup() -> tuple[Any, ...]:
            self._seed()
            benchmark.redo_setup()  # which does nothing the first time
            return tuple(arguments)

        def in_new_process(*given: Any) -> None:
            spent[0] += 1e9 * benchmark._get_timer(*given).timeit(1)

        if not hasattr(benchmark, "timer"):  # a timeraw benchmark
            return Call(in_new_process, setup, True, clock=lambda: spent[0])
        clock = clock_of(benchmark.timer)
        return Call(benchmark.func, setup, bool(benchmark._setups), clock=clock, gc=False)
