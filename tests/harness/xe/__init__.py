"""Runs the code that Intel's compiler makes, with no card: a loader, a dispatcher and an execution unit.

It interprets iga64's listing and never reads DWARF, so what the debugger finds in a thread was put there by the code.
"""

from .binary import Binary, Kernel, Module
from .launch import Launch
from .memory import GENERAL_STATE_BASE, Memory, PageFault
from .thread import Thread

__all__ = ["GENERAL_STATE_BASE", "Binary", "Kernel", "Launch", "Memory", "Module", "PageFault", "Thread"]
