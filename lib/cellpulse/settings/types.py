"""The kinds of value that settings take."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from cellpulse.public_holidays import public_holidays
from cellpulse.timezones import canonical_zone

Item = TypeVar("Item")


def _listed(value: Any) -> Any:
    """Let `a,b` and `a` stand for lists, as people type them after --set."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _known_country(code: str) -> str:
    public_holidays(code)
    return code.upper()


Several = Annotated[tuple[Item, ...], BeforeValidator(_listed)]
Zone = Annotated[str, AfterValidator(canonical_zone)]
Country = Annotated[str, AfterValidator(_known_country)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Hour = Annotated[int, Field(ge=0, le=24)]
Hours = Annotated[tuple[Hour, Hour], BeforeValidator(_listed)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
DayName = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Weekend = Several[Annotated[DayName, BeforeValidator(lambda name: str(name)[:3].lower())]]
DateOrder = Literal["day_first", "month_first", "year_first"]
Period = Literal["month", "week", "day"]
# None finds the column by its usual names; an empty list ignores it.
Columns = Several[str] | None


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, populate_by_name=True, allow_inf_nan=False
    )
