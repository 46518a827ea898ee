"""Detecting numbers and dates that are written as text.

As categories they would lose their order, and all unseen values would look alike. A column that
almost certainly holds numbers or dates is refused. A column that may just as well hold names, with
values such as "Room 101" or "kr 250", gets a warning.
"""

import datetime
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import dateutil.parser

from ..._tabular import frames, notices


@dataclass(frozen=True)
class _Settings:
    # At most this many distinct texts are inspected. They are enough to find a majority, and take
    # some milliseconds.
    inspected: int = 200
    # A date has at most this many characters, which hold a weekday, a month, a time and a zone in
    # full.
    longest_date: int = 60
    # A unit has at most this many letters. That admits "kilometres per hour", and excludes prose.
    longest_unit: int = 24
    few_units: int = 3  # A measurement may come in this many units, such as mg, g and kg.
    # Serial numbers, as in "type 3", either span at most `short_range` integers, or include at
    # least the share `filled_share` of the integers that they span.
    short_range: int = 12
    filled_share: float = 0.5


_SETTINGS = _Settings()

# These texts are common ways to write a missing value, and are left out of the inspection.
_PLACEHOLDER = re.compile(
    r"[\s?.*_\-\u2013\u2014]*|#?n/?a|n\.a\.|nan|null|none|missing|unknown", re.I
)
# The three groups are the text before the first number, that number with any separators and
# exponent, and the text after it.
_AROUND_A_NUMBER = re.compile(
    r"(\D*)(\d+(?:[.,'\u2019]\d+|\s\d{3}(?!\d))*(?:e[+\-]?\d+)?)(.*)", re.I | re.S
)
# This matches what follows the first number in a band, such as "18-24", or in an ordinal, such as
# "2nd". Both are categories. A second number makes a band only after a dash, a comma, "<" or "to".
# Elsewhere it may be part of the unit, as in "50 m2" or "1h 30m".
_BAND_OR_ORDINAL = re.compile(r"[^\d\-\u2013]*([\-\u2013,<]|\bto\b)\W{0,5}\d|(st|nd|rd|th)\b")
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
_CLOCK_TIME = re.compile(r"\d:\d\d")
# The parser fills in absent fields from a default date. These two defaults differ in year, month
# and day, so a field that is equal under both must have come from the text.
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 2)

_REMEDIES = {
    "dates": "Parse it as dates or times",
    "numbers": "Convert it to numbers in one unit, with NaN where one is missing",
}


_Verdict = Literal["quantities", "names", "either"]


class _Amount(NamedTuple):
    """A text that consists of a number and, perhaps, a unit."""

    text: str
    digits: str
    unit: str  # The letters around the number, or none if the text has a currency sign.
    leading: bool  # Whether the number comes before the unit.
    spaced: bool  # Whether a space stands between the number and the unit.
    compound: bool  # Whether a further number follows.


def check(label: str, levels: Sequence[str]) -> None:
    """Raises ValueError, or warns, if most of a column's distinct texts are dates or numbers."""
    texts = sorted({text.strip() for text in levels if not _PLACEHOLDER.fullmatch(text.strip())})
    texts = texts[:: 1 + len(texts) // _SETTINGS.inspected]
    amounts = [amount for text in texts if (amount := _amount(text))]
    dates, years = list(filter(_is_date, texts)), list(filter(_YEAR.search, texts))
    verdict = _judged(amounts, levels) if 2 * len(amounts) > len(texts) else "names"
    if 2 * len(dates) > len(texts):
        what, found, certain = "dates", dates, True
    elif verdict != "quantities" and 2 * len(years) > len(texts):
        # The parser misses some dates, such as quarters and those in other languages than English.
        what, found, certain = "dates", years, False
    elif verdict != "names":
        what, found = "numbers", [amount.text for amount in amounts]
        certain = verdict == "quantities"
    else:
        return
    examples = frames.listed([*found[:2], *sorted(set(texts) - set(found))[:1]])
    remedy = f"{_REMEDIES[what]}, or list it in `categorical` if they are names."
    if certain:
        raise ValueError(f"{label} holds {what} as text, such as {examples}. {remedy}")
    notices.warn(
        f"{label} may hold {what} as text, such as {examples}, and is taken as categories. {remedy}"
    )


def _is_date(text: str) -> bool:
    """Whether the text is a time of day, or has enough fields of a date to be nothing else.

    The parser alone would also accept "May", "3" and the band "1-5".
    """
    if len(text) > _SETTINGS.longest_date or text.isdecimal() or not re.search(r"\d", text):
        return False
    try:
        first, second = (dateutil.parser.parse(text, default=d, ignoretz=True) for d in _DEFAULTS)
    except (ValueError, ArithmeticError):
        return False
    fields = sum(getattr(first, name) == getattr(second, name) for name in ("year", "month", "day"))
    explicit = _YEAR.search(text) or any(map(str.isalpha, text))
    return fields == 3 or bool(fields == 2 and explicit) or bool(_CLOCK_TIME.search(text))


def _amount(text: str) -> _Amount | None:
    """Splits a text into a number and a unit, or returns None if it does not have that form."""
    if not (match := _AROUND_A_NUMBER.fullmatch(text)):
        return None
    before, digits, after = match.groups()
    leading = not any(map(str.isalpha, before))
    unit = "".join(filter(str.isalpha, before + after))
    if len(unit) > _SETTINGS.longest_unit or _BAND_OR_ORDINAL.match(after):
        return None
    compound = any(map(str.isdecimal, after))
    if compound and not leading:  # This is an identifier, such as "A1B2".
        return None
    if any(unicodedata.category(character) == "Sc" for character in before + after):
        unit = ""
    spaced = after[:1].isspace() if leading else any(map(str.isspace, before))
    return _Amount(text, digits, unit, leading, spaced, compound)


def _judged(amounts: list[_Amount], levels: Sequence[str]) -> _Verdict:
    """Decides whether texts that each hold a number are quantities, names, or possibly either.

    `amounts` comes from the inspected texts, and `levels` has all the texts of the column.
    """

    def most(test: Callable[[_Amount], object]) -> bool:
        return 2 * sum(bool(test(amount)) for amount in amounts) > len(amounts)

    if most(lambda amount: not amount.unit):  # Two bare numbers may be a code, as in "12/4".
        return "either" if most(lambda amount: amount.compound) else "quantities"
    units = {amount.unit.lower().removesuffix("s") or "s" for amount in amounts if amount.unit}
    shared = len(units) <= max(1, len(amounts) // 2)  # Quantities repeat units, unlike names.
    few = len(units) <= _SETTINGS.few_units
    lettered = len(units) > 1 and all(len(unit) == 1 for unit in units)  # As in "1A" and "B2".
    spaced = most(lambda amount: amount.spaced)
    fractional = not all(amount.digits.isdecimal() for amount in amounts)
    if most(lambda amount: amount.leading):
        if shared and few and (spaced or fractional):
            return "quantities"
        alphabetical = lettered and "".join(sorted(units)) in string.ascii_lowercase
        if (alphabetical or not shared) and _are_serial_numbers(levels):
            return "names"
        return "either" if shared or few else "names"
    # ISO 4217 gives each currency a code of three capitals.
    currency = most(lambda amount: len(amount.unit) == 3 and amount.unit.isupper())
    # Names of standards and teams also begin with three capitals, but have few distinct numbers.
    prices = spaced and len(amounts) > _SETTINGS.short_range
    if currency and shared and (prices or fractional):
        return "quantities"
    if lettered or not shared or (_are_serial_numbers(levels) and not (currency and spaced)):
        return "names"
    return "either" if spaced or fractional or currency else "names"


def _are_serial_numbers(levels: Sequence[str]) -> bool:
    """Whether the numbers in the texts look like serial numbers rather than measurements.

    This needs all of a column's texts, since a sample would skip some of the numbers.
    """
    digits = {match[2] for text in levels if (match := _AROUND_A_NUMBER.fullmatch(text))}
    if not all(each.isdecimal() for each in digits):
        return False
    if any(len(each) > 1 and each.startswith("0") for each in digits):
        return True
    values = set(map(float, digits))
    span = max(values) - min(values) + 1
    return span <= _SETTINGS.short_range or len(values) >= _SETTINGS.filled_share * span
