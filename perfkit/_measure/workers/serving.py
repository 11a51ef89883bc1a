"""What runs inside a `Worker`: one call for each request on a pipe."""

import os
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from perfkit._machine.functions import pickled


class Detour(BaseException):
    """The request in hand is to be made again, and not answered yet."""


class Again(Detour):
    pass


class Leave(Detour):
    """First, the call that is waiting in `go_on_here` ends."""


class _Server:
    def __init__(self) -> None:
        # Whatever the kernels read or print must stay off the pipes.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if hasattr(os, "register_at_fork"):  # or a forked child would hide the worker's death
            os.register_at_fork(after_in_child=self._replies.close)
        self.kept: Any = None
        self._request = b""

    def run(self) -> None:
        while True:
            self._request = self._request or pickle.load(self._requests)
            try:
                reply = pickled((self._answer(*pickle.loads(self._request)), None))
            except Leave:
                return
            except Again:
                continue
            except BaseException as error:
                reply = pickled((None, portable(error)))
            self._request = b""
            pickle.dump(reply, self._replies)
            self._replies.flush()

    def _answer(self, function: Any, args: tuple[Any, ...]) -> Any:
        if function != "keep":
            return (getattr(self.kept, function) if isinstance(function, str) else function)(*args)
        self.kept = None  # first, since it may hold large inputs
        self.kept = args[0](*args[1:])
        return None


_server: _Server


def serve(make_first: Callable[[], Any] = lambda: None) -> None:
    """`make_first` gives the object whose methods are called until another is kept."""
    global _server
    _server = _Server()
    _server.kept = make_first()
    _server.run()


def go_on_here() -> None:
    """Serve the request in hand and later ones from inside this call, until one raises `Leave`."""
    _server.run()


def portable(error: BaseException) -> BaseException:
    """The error with its traceback as a note, in a form that survives pickling."""
    try:
        copy: BaseException = pickle.loads(pickled(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if lines := traceback.format_tb(error.__traceback__)[-3:]:
        copy.add_note("In the worker process:\n" + "".join(lines))
    return copy
