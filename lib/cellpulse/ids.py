"""Ids are text. They order by length, then text, which for numbers is numeric order."""

import polars as pl


def id_order(name: str) -> list[pl.Expr]:
    return [pl.col(name).str.len_chars(), pl.col(name)]
