"""Whether a default profile names the bad line, and predicts ten times its largest size.

`python -m tests.benchmarks.profiles [NAME...]`. NetworkX 3.5 is tried too, if it is installed.
"""

import sys
import time
import timeit
from importlib.util import find_spec

import perfkit as pk
from perfkit._measure.timing.memory import peak_bytes
from tests.benchmarks.load import in_new_processes
from tests.benchmarks.slow_functions import HONEST, SLOW


def profiled(function, setup, largest):
    start = time.perf_counter()
    found = pk.profile(function, pk.sizes(largest // 30, largest), setup, show_progress=False)
    return found, time.perf_counter() - start


def truth(function, setup, size):
    """The middle one of three calls, and the peak of a fourth."""
    given = setup(size)
    seconds = sorted(
        timeit.repeat(lambda: function(given), "import gc; gc.enable()", number=1, repeat=3)
    )
    return seconds[1], peak_bytes(lambda: function(given))


def shortest_path():
    import networkx as nx

    def across(graph):
        return nx.dijkstra_path(graph, 0, len(graph) - 1)

    return pk.profile(across, pk.sizes(100, 4000), nx.path_graph, show_progress=False)


def main(*names):
    print("| Function | First line | Its share | Growth | Time | Held | Memory | Seconds |")
    for function, (setup, largest) in (SLOW | HONEST).items():
        if names and function.__name__ not in names:
            continue
        ((found, took),) = in_new_processes(1, profiled, function, setup, largest)
        ((seconds, peak),) = in_new_processes(1, truth, function, setup, 10 * largest)
        line, guess = found.lines[0], found.predict(10 * largest)
        steep = [each for each in found.lines if each.growth and each.growth.value > 1.5]
        is_right = line.text.endswith("# bad") if function in SLOW else not steep
        cells = [
            function.__name__,
            "right" if is_right else "wrong",
            f"{line.seconds[-1] / found.seconds[-1]:.0%}",
            "{:.2f} ({:.2f} to {:.2f})".format(*line.growth),
            f"{guess.seconds.value / seconds:.2f}" if guess.seconds else "-",
            "yes" if guess.seconds and guess.seconds.low <= seconds <= guess.seconds.high else "no",
            f"{guess.peak_bytes.value / peak:.2f}" if guess.peak_bytes else "-",
            f"{took:.1f}",
        ]
        print("|", " | ".join(cells), "|", flush=True)
    if find_spec("networkx") and (not names or "networkx" in names):
        (found,) = in_new_processes(1, shortest_path)
        print(found.verdict, found.lines[0].growth)


if __name__ == "__main__":
    main(*sys.argv[1:])
