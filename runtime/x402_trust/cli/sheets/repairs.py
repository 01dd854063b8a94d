"""Changes to a workbook's XML that let openpyxl load it. Spreadsheets accept many faults that openpyxl refuses.

Each function takes one part of the archive. The user's own file is never changed.
"""

import re
from collections.abc import Callable
from xml.parsers import expat

# Strict Open XML differs from the usual format in the names of its namespaces and relationships, so we rename them.
_STRICT_NAME = re.compile(rb"""((?:xmlns(?::\w+)?|Type|uri)=["'])http://purl\.oclc\.org/ooxml/(\w+)/([\w/]+)""")
_EMPTY_FILL = re.compile(rb"<(\w+:|)fill\s*(?:/>|>\s*</\1fill>)")
_COLOUR = re.compile(rb"""(<[\w:]*[cC]olor\s(?:[^<>]{0,200}?\s)?rgb=["'])#?([0-9A-Fa-f]{0,8})(?=["'])""")
_EMPTY_STYLE = re.compile(rb'(<c\s(?:[^<>]{0,200}?\s)?)s=""')
# Repairs make the XML larger after it was measured, so their number is limited. No real workbook needs more than this
# many of one kind.
_MAX_REPAIRS = 500_000

# For each of these elements, the children that a cell's value, link or visibility depends on.
_NEEDED_FOR_VALUES = {
    "workbook": ("workbookPr", "sheets"),
    "worksheet": ("sheetData", "mergeCells", "hyperlinks", "tableParts"),
    "table": ("tableColumns",),
    "styleSheet": ("numFmts", "fonts", "fills", "borders", "cellXfs"),
    "r": ("t",),
    **dict.fromkeys(("font", "fill", "border", "xf", "coreProperties", "Properties"), ()),
}

# A test for elements to remove. Its arguments are the parent's name, the element's name and its attributes.
_IsUnwanted = Callable[[str, str, dict[str, str]], bool]


def repaired(xml: bytes) -> bytes:
    """Make the repairs that lose none of the workbook's content."""
    xml = _STRICT_NAME.sub(_usual_name, xml, _MAX_REPAIRS)
    xml = _EMPTY_FILL.sub(rb"<\1fill><\1patternFill/></\1fill>", xml, _MAX_REPAIRS)
    xml = _EMPTY_STYLE.sub(rb"\1", xml, _MAX_REPAIRS)
    return _COLOUR.sub(_full_colour, xml, _MAX_REPAIRS)


def without_pivot_tables(xml: bytes) -> bytes:
    """Remove the pivot tables. The cells that they filled stay, as plain values."""
    return _without(xml, _is_pivot) if b"pivot" in xml else xml


def only_values(xml: bytes) -> bytes:
    def is_unwanted(parent: str, name: str, attributes: dict[str, str]) -> bool:
        if parent in _NEEDED_FOR_VALUES:
            return name not in _NEEDED_FOR_VALUES[parent]
        return attributes.get("Type", "").endswith(("/pivotTable", "/drawing", "/comments"))

    return repaired(_without(xml, is_unwanted))


def _usual_name(match: re.Match[bytes]) -> bytes:
    name = match[3].replace(b"Properties", b"-properties")
    return b"%shttp://schemas.openxmlformats.org/%s/2006/%s" % (match[1], match[2], name)


def _full_colour(match: re.Match[bytes]) -> bytes:
    """Expand a colour to 8 digits. F00 means FF0000, as in CSS. Any other short colour has lost its leading zeros."""
    digits = re.sub(rb".", rb"\g<0>\g<0>", match[2]) if len(match[2]) == 3 else match[2]
    return match[1] + digits.zfill(8)


def _is_pivot(_parent: str, name: str, attributes: dict[str, str]) -> bool:
    return name == "pivotCaches" or attributes.get("Type", "").endswith("/pivotTable")


def _without(xml: bytes, is_unwanted: _IsUnwanted) -> bytes:
    """Cut elements out of the bytes directly. Building a tree of a large sheet would take many times more memory."""
    parser, kept, parents = expat.ParserCreate(), bytearray(), [""]
    # `kept` holds the wanted parts of `xml[:position]`. A cut ends at the first tag after the unwanted element.
    position, is_cutting, unwanted_depth = 0, False, 0

    def reach_tag() -> None:
        nonlocal position, is_cutting
        if not is_cutting:
            kept.extend(xml[position : parser.CurrentByteIndex])
        position, is_cutting = parser.CurrentByteIndex, unwanted_depth > 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal unwanted_depth
        name = tag.rpartition(":")[2]
        if unwanted_depth or is_unwanted(parents[-1], name, attributes):
            unwanted_depth += 1
        parents.append(name)
        reach_tag()

    def end(_tag: str) -> None:
        nonlocal unwanted_depth
        reach_tag()
        parents.pop()
        unwanted_depth = max(unwanted_depth - 1, 0)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.Parse(xml, True)
    return bytes(kept) + xml[position:]
