"""The first call of a process, beside another thread, a fork or Ctrl-C."""

import io
import os
import signal

import pytest

from perfkit._runtime import entries
from perfkit._runtime.jit import jit


@pytest.mark.slow
def test_two_threads_load_different_names_at_once(python):
    program = """
        import time, perfkit as pk
        from concurrent.futures import ThreadPoolExecutor
        def touch(name, delay):
            time.sleep(delay)
            return getattr(pk, name).__name__
        print(*ThreadPoolExecutor(2).map(touch, ["add", "tune"], [0, 0.02]))
    """
    assert python(program) == "add tune"


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_that_are_forked_during_the_first_call_compute(python):
    program = """
        import os, signal, threading, time, numpy as np, perfkit as pk
        x, children = np.ones(3), []
        (first := threading.Thread(target=lambda: pk.add(x, x))).start()
        for _ in range(3):
            time.sleep(0.02)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(int(pk.add(x, x).sum()))
            children.append(child)
        print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children))
    """
    assert python(program) == "6 6 6"


def test_ctrl_c_waits_for_the_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PERFKIT_HOME", str(tmp_path))
    entry, steps, compile = jit("int")(lambda n: n + 1), [], entries.object_code

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        steps.append("finished")
        return compile(*arguments)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(entries, "object_code", interrupted)
            with pytest.raises(KeyboardInterrupt):
                entry.call(1)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (steps, entry.call(1)) == (["finished"], 2)


def test_a_terminal_says_that_a_kernel_is_compiling_and_only_then(monkeypatch, tmp_path):
    monkeypatch.setenv("PERFKIT_HOME", str(tmp_path))
    monkeypatch.setenv("TERM", "xterm")
    shown = []
    for _ in range(2):
        stream = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
        monkeypatch.setattr("sys.stderr", stream)
        assert jit("int")(lambda n: n + 2).call(1) == 3
        shown.append("is compiling" in stream.getvalue())
    assert shown == [True, False]


@pytest.mark.slow
def test_after_compiling_ahead_a_layer_needs_no_other_kernel(python):
    program = """
        import numpy as np, perfkit as pk
        from perfkit._cli import app
        from perfkit._runtime import linker
        words = "tune add relu --dtype float32 --compile".split()
        app(words, standalone_mode=False)
        linker.linked = None
        x, bias = np.ones((64, 128), "f"), np.ones(128, "f")
        for _ in range(2):
            print(pk.relu(pk.add(pk.add(x, bias), 0.5)[:, ::2])[0, 0])
    """
    assert python(program).split()[-2:] == ["2.5"] * 2
