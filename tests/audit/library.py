"""A library with thresholds, on a simulated machine. Its two ways cross at 20,000."""

import random

from tests.simulation import SimulatedMachine

LIMIT = 1_000_000
SHARE = 0.01
machine = SimulatedMachine(noise=0.02)
small = machine.kernel(lambda n: 10 * n)
large = machine.kernel(lambda n: 100_000 + 5 * n)
slow = machine.kernel(lambda n: 100_000 + 30 * n)


class Options:
    limit = 1_000_000


class Special(Options):
    pass


def work(n, other=large):
    if random.random() < 0.5:  # which must not pass for the fork
        random.random()
    return other(n) if n > LIMIT else small(n)


def by_class(n):
    return large(n) if n >= Options.limit else small(n)


def by_square(n):
    return large(n) if 3 * n * n >= LIMIT else small(n)


def by_share(n):
    return large(n) if n / 1e8 > SHARE else small(n)


def by_default(n, limit=LIMIT):
    return large(n) if n > limit else small(n)


def halving(n):
    return halving(n // 2) if n > max(LIMIT, 1) else small(n)


def in_parts(n):
    for part in (n, n // 7):
        large(part) if part > LIMIT else small(part)
