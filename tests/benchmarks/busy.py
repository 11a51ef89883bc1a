"""Other programs that keep every core busy."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

# It ends with its parent. Unpinned, a scheduler may leave one core free for seconds.
SPIN = "import os\nos.sched_setaffinity(0, [{core}])\nwhile os.getppid() == {parent}: pass"


@contextmanager
def busy_processes(each_core=3):
    with ExitStack() as stack:
        for core in [*os.sched_getaffinity(0)] * each_core:
            program = SPIN.format(core=core, parent=os.getpid())
            process = stack.enter_context(subprocess.Popen([sys.executable, "-Sc", program]))
            stack.callback(process.kill)
        yield
