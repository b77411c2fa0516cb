"""A stand-in for Intel's driver and GPU, written from the Level Zero specification and Intel's compute runtime.

The debugger and the program both load loader.c, which hands their calls to a `Card` in the test's own process. The
card runs real compiler output on `harness.xe`. It refuses what the specification forbids, and keeps a complaint.
"""

from .card import BUILT, HERE, Card
from .tile import Model

__all__ = ["BUILT", "HERE", "Card", "Model"]
