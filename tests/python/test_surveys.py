"""Seeded parts of the benchmarks."""

import random

import pytest
from fused.cases import recipes
from fused_scoreboard import GRAPH, PYTHON, entries, judges

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.on_a_cpu]


def test_the_two_drivers_agree_on_the_scoreboard():
    verdicts = []
    for recipe in random.Random(0).sample(recipes(), 50):
        case = recipe.build(0, small=True)
        rules, truth = judges(case, {})
        for entry in entries(case, truth):
            pair = [rules[name](entry.output) for name in (GRAPH, PYTHON)]
            assert not entry.is_correct or all(pair), f"{recipe} {entry.name}: {pair[0]}{pair[1]}"
            verdicts.append(bool(pair[0]) == bool(pair[1]))
    assert len(verdicts) > 400 and sum(verdicts) >= 0.99 * len(verdicts)


def test_part_of_pytorchs_op_database():
    from op_database import DTYPES, op_db, survey

    tallies = [survey(random.Random(0).sample(op_db, 100), dtype) for dtype in DTYPES]
    total = sum((tally.samples for tally in tallies[1:]), tallies[0].samples)
    lines = [line for tally in tallies for line in tally.lines]
    assert all(len(tally.judged) >= 100 * 300 / 700 for tally in tallies)
    assert total["false alarms"] <= 0.01 * total["judged"], lines
    assert total["planted"] > 500 and not total["missed"], lines
    assert not total["unexplained"] and not total["error"], lines
