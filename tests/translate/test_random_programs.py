"""The quick form of `python tests/random_programs.py`."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from random_programs import SHARING, outcomes_of, program_for
from support import ON_GPU

COUNT = 10 if ON_GPU else 30  # NVRTC takes about 5 s for each


@pytest.mark.parametrize(
    ("sharing", "checked", "most_refused"), [(SHARING, False, 0.2), (0.5, True, 0.6)]
)
def test_a_random_program_gives_pythons_answer_or_is_refused(sharing, checked, most_refused):
    programs = {}

    # Hypothesis only draws here, so that one compile serves all the programs.
    @settings(max_examples=COUNT, phases=[Phase.generate])
    @given(st.integers(0, 2**31))
    def draw(seed):
        programs[seed] = program_for(seed, sharing)

    draw()
    outcomes = outcomes_of(list(programs.values()), checked)
    differences = [
        f"program {seed}: {why}\n{programs[seed].text}"
        for seed, (verdict, why) in outcomes.items()
        if verdict == "differed"
    ]
    assert not differences, "\n".join(differences)
    assert sum(each.verdict == "refused" for each in outcomes.values()) <= most_refused * COUNT
