"""Users' text in CSV output, kept from running as a spreadsheet formula."""

import re

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    return f"'{cell}" if cell.lstrip("'").startswith(FORMULA_STARTS) else cell


def meter_id_in(cell: str) -> str:
    """Undo `as_text`, and what spreadsheets and their users make of a number: `="123"` and `123.0`."""
    if number := re.fullmatch(r'="(\d+)"|(\d+)\.0', cell):
        return number[1] or number[2]
    return cell.removeprefix("'") if cell.lstrip("'").startswith(FORMULA_STARTS) else cell
