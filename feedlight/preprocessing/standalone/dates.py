"""Parse dates, times of day and durations."""

import re
import zoneinfo
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-]\d\d(?:\d\d)?\b"
DATE = rf"{DAY_AND_MONTH}|^\d{{4}}[./-]\d\d?[./-]\d|^[\w ,.-]{{0,16}}[a-z]{{3}}.{{1,8}}\d\d"
ZONE_SUFFIX = (
    r"(:\d\d(?:\.\d+)?(?: ?[ap]m)?|[+-]\d\d:?\d\d|z) ?[ \[(]([a-z]{3,5}|[a-z_]+/[\w/+-]+)[\])]?$"
)
# No library resolves abbreviations, as they are not unique. Others are read as UTC.
ZONES_BY_OFFSET = {
    -10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt",
    -4: "edt ast", -3: "adt brt art", 1: "cet bst west wat mez", 2: "cest eet sast mesz",
    3: "eest msk eat", 5.5: "ist", 8: "sgt hkt awst", 9: "jst kst", 10: "aest", 11: "aedt",
    12: "nzst", 13: "nzdt",
}  # fmt: skip
ZONE_OFFSETS = {name: hours for hours, names in ZONES_BY_OFFSET.items() for name in names.split()}
CLOCK_PATTERN = (
    r"^(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?$"
)
DURATION_PATTERN = (
    r"-?(?:\d+(?:\.\d+)? ?(?:days?|d|hours?|hr|h|minutes?|min|m|seconds?|sec|s|ms) ?)+"
    r"|p(?:\d+d)?t(?:\d+(?:\.\d+)?[hms])+"
)


def find_date_orders(text: pd.Series) -> tuple[bool, bool, np.ndarray]:
    """Inspect the dates that do not start with the year, such as `01/02/2024`.

    Args:
        text: Normalized strings.

    Returns:
        Whether a first field exceeds 12, whether a second field does, and the mask of the dates
        that have this format.
    """
    has_format = text.str.contains(_remove_groups(DAY_AND_MONTH)).to_numpy(bool)
    fields = text[has_format].str.extract(DAY_AND_MONTH).astype(int)
    first_is_day, second_is_day = (fields > 12).any()
    return bool(first_is_day), bool(second_is_day), has_format


def parse_dates(text: pd.Series, day_first: bool | None) -> pd.Series:
    """Parse dates in mixed formats.

    Args:
        text: Normalized strings.
        day_first: Whether dates that do not start with the year start with the day.

    Returns:
        Days since 1970-01-01 UTC, with NaN for missing and unparsable values.
    """
    dates = text.where(text.str.contains(_remove_groups(DATE))).str.upper()
    days = _convert_to_days(dates, format="ISO8601")
    is_year_first = text.str.match(r"\d{4}")
    for mask, is_day_first in [(is_year_first, False), (~is_year_first, bool(day_first))]:
        remaining = dates[mask & days.isna()].dropna()
        days[remaining.index] = _convert_to_days(remaining, format="mixed", dayfirst=is_day_first)
    return days


def parse_extended_dates(text: pd.Series, day_first: bool | None) -> pd.Series:
    """Parse what `parse_dates` does, and also zone names, `2024-01` and `20240131`.

    Args:
        text: Normalized strings.
        day_first: Whether dates that do not start with the year start with the day.

    Returns:
        Days since 1970-01-01 UTC, with NaN for missing and unparsable values.
    """
    text = text.str.replace(r"^((?:19|20)\d\d)[/-](\d\d)$", r"\1-\2-01", regex=True)
    text = text.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    # The format of Unix's `date` has the zone before the year.
    text = text.str.replace(r" (\d\d:\d\d:\d\d [a-z]{3,5}) (\d{4})$", r" \2 \1", regex=True)
    zoned = text[text.str.contains(_remove_groups(ZONE_SUFFIX))]
    local = zoned.str.replace(ZONE_SUFFIX, r"\1", regex=True)
    days = parse_dates(text.mask(text.index.isin(zoned.index), local), day_first)
    has_offset = local.str.contains(r":\d\d(?:\.\d+)? ?(?:[+-]\d\d:?\d\d|z)$")
    zones = zoned[~has_offset].str.extract(ZONE_SUFFIX)[1]
    for zone, index in zones.groupby(zones).groups.items():
        if name := "/" in zone and _get_zone_names().get(zone):
            times = pd.DatetimeIndex(pd.to_datetime(days[index], unit="D")).round("ms")
            times = times.tz_localize(name, np.zeros(len(index), bool), "shift_forward")
            days[index] = _convert_to_days(pd.Series(times, index))
        else:
            days[index] -= ZONE_OFFSETS.get(zone, 0) / 24
    return days


def parse_durations(text: pd.Series) -> pd.Series:
    """Parse times of day and durations, such as `2:50 pm`, `1 days 02:00:00` and `1h 30min`.

    Args:
        text: Normalized strings.

    Returns:
        Seconds, with NaN for missing and unparsable values.
    """
    fields = text[text.str.contains(":", regex=False)].str.extract(CLOCK_PATTERN)
    days, hours, minutes, seconds = (fields[index].astype(float) for index in (0, 2, 3, 4))
    hours = hours.where(fields[5].isna(), hours % 12 + 12 * fields[5].isin(["p"]))
    clock = (3600 * hours + 60 * minutes + seconds.fillna(0)) * (1 - 2 * fields[1].isin(["-"]))
    values = (86400 * days.fillna(0) + clock).reindex(text.index)
    named = text[text.str.fullmatch(DURATION_PATTERN)].str.replace(r"(\d ?)d\b", r"\1D", regex=True)
    named = named.mask(named.str.startswith("p"), named.str.upper())
    values[named.index] = pd.to_timedelta(named, errors="coerce").dt.total_seconds()
    return values


@cache
def _get_zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in zoneinfo.available_timezones()}


def _remove_groups(pattern: str) -> str:
    """Make groups non-capturing, since `str.contains` warns about capturing groups."""
    return re.sub(r"(?<![\[\\])\((?![?\]])", "(?:", pattern)


def _convert_to_days(dates: pd.Series, **options: Any) -> pd.Series:
    timestamps = pd.to_datetime(dates, errors="coerce", utc=True, **options)
    return (timestamps - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
