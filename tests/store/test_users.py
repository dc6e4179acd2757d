from itertools import pairwise

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from cellpulse.store.users import whole_users


@given(st.lists(st.sampled_from("abcd"), min_size=1), st.lists(st.integers(0, 20)))
def test_no_batch_cuts_a_user_and_no_row_is_lost(users, cuts):
    rows, bounds = pd.DataFrame({"user": sorted(users)}), [0, *sorted(cuts), None]
    batches = list(whole_users(rows.iloc[start:end] for start, end in pairwise(bounds)))
    assert pd.concat(batches).equals(rows)
    assert all(len(batch) for batch in batches)
    assert sum(batch["user"].nunique() for batch in batches) == len(set(users))
