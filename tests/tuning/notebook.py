"""A tunable that is defined cell by cell, on a simulated machine."""

import numpy as np

import perfkit as pk
from tests.simulation import SimulatedMachine

HELPERS = """
SCALE = 2
def helper(x):
    return SCALE * x
"""
DEFINITION = """
@pk.tunable(n_range=pk.sizes(4, 64, 3), setup=np.ones)
def f(x):
    machine.spend(1e6)
    return helper(x)
"""
VARIANT = """
@f.variant
def quick(x):
    machine.spend(1e5)
    return helper(x)
"""


class Notebook(dict):
    def __init__(self, variant=VARIANT, helpers=HELPERS, definition=DEFINITION):
        super().__init__(__name__="notebook", np=np, pk=pk, machine=SimulatedMachine())
        self.run(helpers + definition + variant)

    def run(self, cell):
        exec(cell, self)

    def tune(self, budget=0.3, **options):
        return self["f"].tune(budget, clock=self["machine"].clock, show_progress=False, **options)

    def ran(self, x=None, **keywords):
        """By the time that a real call takes."""
        start = self["machine"].now
        self["f"](np.ones(10) if x is None else x, **keywords)
        return "quick" if self["machine"].now - start < 1e6 else "f"
