"""The stand-in refuses what Level Zero forbids, so that its silence in the other tests means something."""

import pytest
from level_zero.stand_in import Model
from level_zero.stand_in.session import CE, GRF, Refused
from level_zero.stand_in.tile import ALL, INSTRUCTION_BASE

from harness.level_zero import transform

STOPPED, IDLE = (0, 0, 0, 0), (1, 1, 1, 7)


def test_forbidden_calls_are_refused_and_an_untidy_detach_is_noted(machine):
    dap, card = machine(Model())
    dap.run_to(transform("hpg"), "store")
    (session,) = card.sessions.values()
    code = INSTRUCTION_BASE + min(session.tile.breakpoints)
    forbidden = [
        (session.Resume, IDLE, b""),
        (session.ReadRegisters, (*IDLE, GRF, 0, 1), b""),
        (session.ReadRegisters, (*ALL, GRF, 0, 1), b""),
        (session.ReadRegisters, (*STOPPED, GRF, 128, 1), b""),
        (session.WriteRegisters, (*STOPPED, CE, 0, 1), bytes(4)),
        (session.ReadMemory, (*ALL, True, 1 << 28, 4), b""),
        (session.ReadMemory, (*STOPPED, True, 0, 4), b""),
        (session.ReadMemory, (*STOPPED, False, 1 << 61, 4), b""),
        (session.WriteMemory, (*ALL, False, code), bytes(8)),
        (session.AcknowledgeEvent, (1, 2, 3), b""),
    ]
    with card.lock:
        for call, words, data in forbidden:
            with pytest.raises(Refused):
                call(list(words), data)
        session.Detach([], b"")
        assert [complaint.split(":")[0] for complaint in card.complaints] == [
            "a detach left stopped threads",
            "a detach left breakpoints",
        ]
        card.complaints.clear()
        session.tile.is_attached = True
