"""An error, a cancellation and a crash at each step of a paid call in turn. See docs/proof.md."""

import pytest

from tests.proof.simulation import simulating
from tests.proof.steps import FAULTS, SCENARIOS, play, steps_of

pytestmark = pytest.mark.slow

_OWN_STEPS = {
    "a purchase by usage": ("committed take_turn", "committed record_proof", "committed end_turn"),
    "a stream": ("receive an event", "read a piece", "committed _write_pieces", "receive the end of the events"),
    "a seller's job": ("receive 202 to payment", "receive 402 to poll", "receive 202 to poll", "receive 200 to poll"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_invariants_hold_after_a_fault_at_any_step(name, fault, tmp_path):
    with simulating():
        steps = steps_of(SCENARIOS[name], tmp_path / "counting")
        assert {"send payment", "committed save", "hand over", *_OWN_STEPS.get(name, ())} <= set(steps)
        for number, step in enumerate(steps):
            violations, story = play(SCENARIOS[name], tmp_path / str(number), number, fault)
            assert not violations, f"step {number}, {step}\n{story}"
