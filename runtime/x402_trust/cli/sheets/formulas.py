"""Working out the text that a simple formula produces, without a spreadsheet program.

A workbook stores the last result of each formula, but that is not always enough. The result of HYPERLINK is its label
and not its address. And a workbook that a program wrote, such as our own copy, stores no results at all.
"""

import re
from collections.abc import Callable

_OPERAND = r'"(?:[^"]|"")*+"|\$?[A-Z]{1,3}\$?[1-9]\d{0,6}'
_JOINED = rf"\s*((?:{_OPERAND})(?:\s*&\s*(?:{_OPERAND}))*+)\s*"
_FORMULA = re.compile(rf"=(?:{_JOINED}$|\s*HYPERLINK\({_JOINED}[,;)])", re.IGNORECASE)
# The longest text that a cell can hold.
_MAX_LENGTH = 32_767


def text_of(formula: str, text_at: Callable[[str], str | None]) -> str | None:
    """Evaluate a formula such as `="https://"&A2` or `=HYPERLINK(A2, "shop")`, or return None for any other kind.

    The formula may join strings and cells of the same sheet with `&`. For HYPERLINK, the address is returned.
    """
    if not (match := _FORMULA.match(formula)):
        return None
    text = ""
    for operand in re.findall(_OPERAND, match[1] or match[2], re.IGNORECASE):
        part = operand[1:-1].replace('""', '"') if operand[0] == '"' else text_at(operand.replace("$", ""))
        if part is None or len(text := text + part) > _MAX_LENGTH:
            return None
    return text
