"""Other libraries, as implementations of perfkit's operations."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Backend(NamedTuple):
    """`run(*operands, out)` computes into `out`, whose shape and dtype are already right.

    `declines(*operands, out)` says why the library would miss the operation's contract on these
    arguments, and `missing()` why it cannot be used at all. Both give None where all is well.
    `direct(*operands, out=)` is the library's best form with nothing of perfkit's around it,
    which is what races and studies time.
    """

    run: Callable[..., Any]
    direct: Callable[..., Any]
    declines: Callable[..., str | None] = lambda *arguments: None
    missing: Callable[[], str | None] = lambda: None
