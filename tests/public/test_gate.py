import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from cellpulse.public.formats import from_csv, to_csv
from cellpulse.public.gate import Figures, resting_on, screen
from cellpulse.settings import DisclosureSettings

RULES = DisclosureSettings()


def test_counts_to_15_vanish_and_each_published_count_stands_for_at_least_five():
    table = pl.DataFrame({"row": range(103), "subscribers": range(103), "secret": 1})
    shown = screen(Figures(table, ["row"], resting_on("subscribers")), RULES)
    assert shown.columns == ["row", "subscribers"]
    assert shown["row"].min() == 16
    assert shown["subscribers"].min() == 20
    assert shown["subscribers"].value_counts()["count"].min() == 5


def test_a_figure_is_judged_by_its_subscribers_before_any_scaling():
    table = pl.DataFrame({"zone": ["a", "b"], "calls": [9000, 33], "mean": [7.0, 1.23456], "subscribers": [15, 16]})
    figures = Figures(table, ["zone"], resting_on("calls"), resting_on("mean"), {"scaled": pl.col("calls") * 100}, True)
    assert screen(figures, RULES).rows() == [("a", None, None, None), ("b", 35, 1.235, 3500)]


@given(st.lists(st.text("=+-@' \t1.aé,\"\n", min_size=1, max_size=5), min_size=1))
def test_text_comes_back_from_csv_and_never_starts_a_formula(texts):
    content = to_csv(pl.DataFrame({"zone": texts, "n": 1}))
    assert from_csv(content, ("zone",))["zone"].to_list() == texts
    for cell in pl.read_csv(content, infer_schema=False)["zone"]:
        assert cell.lstrip(" ")[:1] not in ("=", "+", "@", "\t")
        assert not cell.startswith("-") or set(cell[1:]) <= set("1.")
