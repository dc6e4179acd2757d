from collections import defaultdict

import numpy as np
import pytest

from cellpulse.store.leg_pairs import LEG, other_cells


def plainly(legs, party, max_gap_s):
    by_id, others = defaultdict(list), [-1] * len(legs)
    for at in sorted(range(len(legs)), key=lambda at: (legs[at]["second"], legs[at]["index"])):
        calls = by_id[legs[at]["call"]]
        if not calls or legs[at]["second"] - legs[calls[-1][-1]]["second"] > max_gap_s:
            calls.append([])
        calls[-1].append(at)
    for call in (call for calls in by_id.values() for call in calls):
        first = {party[at]: legs[at] for at in reversed(call)}
        if len(first) == 2 and np.prod([leg["direction"] for leg in first.values()]) <= 0:
            for at in call:
                others[at] = next(leg["cell"] for who, leg in first.items() if who != party[at])
    return others


@pytest.mark.parametrize(("size", "ids"), [(1, 1), (2, 1), (9, 3), (9000, 4000), (9000, 2)])
def test_legs_pair_as_they_plainly_would(size, ids):
    random, legs = np.random.default_rng(size), np.empty(size, LEG)
    # Half of the ids differ from another in their low bits alone.
    legs["call"] = random.choice(random.integers(2**62, size=ids // 2 + 1) * 2, size) + random.integers(2, size=size)
    legs["second"] = random.integers(300 * size // ids, size=size)
    legs["cell"], legs["index"] = np.arange(size), random.permutation(size)
    legs["direction"], party = random.integers(-1, 2, size), random.integers(3, size=size)
    expected = plainly(legs, party, 300)
    assert other_cells(legs, party, 300.0).tolist() == expected
    assert size < 100 or sum(cell >= 0 for cell in expected) > size / 10
