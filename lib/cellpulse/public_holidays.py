"""Public holidays by country."""

from collections.abc import Iterable
from datetime import date


def public_holidays(code: str, years: Iterable[int] = ()) -> dict[date, str]:
    """Their names by date, for an ISO 3166 code such as PT or DE-BY. Raises ValueError for an unknown one."""
    import holidays  # Slow to import, and every worker would pay for it.

    country, _, region = code.upper().partition("-")
    try:
        return dict(holidays.country_holidays(country, region or None, list(years), language="en_US"))
    except NotImplementedError:
        raise ValueError(f"no holidays are known for {code!r}. Use an ISO 3166 code, such as PT or DE-BY.") from None
