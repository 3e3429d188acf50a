"""What a spreadsheet does to a cell by itself, when a table is only opened and saved."""

import math
import re
from collections import Counter
from collections.abc import Collection

_NUMBER = re.compile(r"([$€£]?) ?([+-]?(?:\d+[.,]?\d*|[.,]\d+))(?:e([+-]?\d{1,2}))? ?(%?)", re.I)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_PART = rf"\d{{1,4}}|{_MONTH}"
_DATE_OR_TIME = re.compile(rf"(?:{_PART})(?:(?:[-/.: ]+|(?<=[a-z]))(?:{_PART})){{1,5}}( [ap]m)?")
_MOST_EXACT_DIGITS = 11  # a longer number is shown, and saved, as 1.23457E+11


def reformatted(before: str, now: str) -> bool:
    """Whether a spreadsheet may have saved `before` as `now`.

    >>> [reformatted(*pair) for pair in [("007", "7"), ("1-2", "2-Jan"), ("7", "007"), ("7", "8")]]
    [True, True, False, False]
    """
    if before == now or (now in ("TRUE", "FALSE") and before.upper() == now):
        return True
    first, second = _NUMBER.fullmatch(before), _NUMBER.fullmatch(now)
    if first and second:
        # It takes zeros off, and puts none on a plain number, but for pandas' 7.0.
        padded = re.match(r"[+-]?0\d", second[2]) or re.fullmatch(r"[+-]?\d*[.,]\d+0", now)
        if padded or first.group(1, 4) != second.group(1, 4):
            return False
        old, new = (float(f"{m[2].replace(',', '.')}e{m[3] or 0}") for m in (first, second))
        rounded = bool(second[3]) and len(before) > _MOST_EXACT_DIGITS
        return math.isclose(old, new, rel_tol=5e-3) if rounded else old == new
    if second:
        return False
    old_parts, new_parts = _date_parts(before), _date_parts(now)
    # Two dates of one form, such as 1-2 and 2-1, are the user's.
    completed = new_parts.total() > 2 or re.search("[A-Za-z]", now)
    reshaped = re.sub(r"\d", "0", before) != re.sub(r"\d", "0", now)
    return bool(old_parts and completed and reshaped) and old_parts <= new_parts


def _date_parts(text: str) -> Counter[int]:
    """Its numbers in any order, with months as numbers and years without their century."""
    if not _DATE_OR_TIME.fullmatch(text := text.casefold()):
        return Counter()
    parts = re.findall(_PART, text)
    numbers = [int(x) % 100 if x.isdigit() else _MONTHS.index(x[:3]) + 1 for x in parts]
    if text.endswith("pm") and numbers[0] < 12:
        numbers[0] += 12
    return Counter(numbers)


def unformatted(label: str, classes: Collection[str]) -> str:
    """The one of `classes` that a spreadsheet turned into `label`, or else `label`."""
    if label in classes:
        return label
    fitting = [name for name in classes if reformatted(name, label)]
    return fitting[0] if len(fitting) == 1 else label
