"""The cells that Calamine gives as empty or 0: errors, and formulas with no saved value."""

import re
import struct
from collections.abc import Iterator
from io import BytesIO
from itertools import product
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

UNCALCULATED = "#UNCALCULATED!"
"""What stands for a formula that a program wrote and no spreadsheet has calculated."""

_Cells = Iterator[tuple[int, int, str]]

_XLS_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!"}
_XLS_ERRORS[42] = "#N/A"
_XLS_SHEET = b"\x09\x08\x10\x00\x00\x06\x10\x00"
_BY_XLWT = b"\x5c\x00\x70\x00None"
"""The WriteAccess record of the xlwt library, which saves a blank for every formula."""
_XLS_CELL = re.compile(
    rb"\x05\x02\x08\x00(...\x00)..([\x00\x07\x0f\x17\x1d\x24\x2a])\x01"
    rb"|\x06\x00..(...\x00)..(?:\x02\x00([\x00\x07\x0f\x17\x1d\x24\x2a])|\x03\x00\x00)\x00{3}\xff\xff",
    re.DOTALL,
)
"""A BoolErr record, or a Formula record whose value is an error or blank ([MS-XLS] 2.4)."""
_OFFICE, _TABLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{n}:1.0}}" for n in ("office", "table")
)


def error_cells(content: bytes, name: str, worksheets: list[str]) -> _Cells:
    """The row, the column and the text, such as #DIV/0!, of each such cell in one sheet."""
    if not content.startswith(b"PK"):
        for records in content.split(_XLS_SHEET)[1:][worksheets.index(name) :][:1]:
            yield from _of_xls(records, _BY_XLWT in content)
    elif is_zipfile(BytesIO(content)):
        with ZipFile(BytesIO(content)) as archive:
            if "content.xml" in archive.namelist():
                yield from _of_ods(archive.read("content.xml"), name)
            elif {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
                yield from _of_xlsx(archive, name)


def _of_xlsx(archive: ZipFile, name: str) -> _Cells:
    parts = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    book, links = (ElementTree.fromstring(archive.read(part)) for part in parts)
    sheet = next(node for node in book.findall(".//{*}sheet") if node.get("name") == name)
    key = next(value for field, value in sheet.items() if field.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    xml = archive.read("xl/" + target.lstrip("/").removeprefix("xl/"))
    if not re.search(rb't="e"|[<:]f[ >]', xml):
        return
    # XlsxWriter saves 0 for every formula, and asks for them all to be calculated on opening.
    are_zeros = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    cells = ElementTree.fromstring(xml).findall(".//{*}c")
    formulas = {cell: cell.findtext("{*}v", "") for cell in cells if cell.find("{*}f") is not None}
    are_zeros &= set(formulas.values()) <= {"0", ""}
    for cell in cells:
        is_unsaved = (
            cell in formulas and cell.get("t") != "str" and (are_zeros or not formulas[cell])
        )
        shown = cell.findtext("{*}v") if cell.get("t") == "e" else is_unsaved and UNCALCULATED
        if shown and (place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))):
            column = sum((ord(c) - 64) * 26**at for at, c in enumerate(reversed(place[1])))
            yield int(place[2]) - 1, column - 1, shown


def _of_ods(xml: bytes, name: str) -> _Cells:
    if b":formula=" not in xml and b'value-type="error"' not in xml:
        return
    sheets = ElementTree.fromstring(xml).iter(f"{_TABLE}table")
    rows = range(0)
    for row in next(s for s in sheets if s.get(f"{_TABLE}name") == name).iter(f"{_TABLE}table-row"):
        rows = range(rows.stop, rows.stop + int(row.get(f"{_TABLE}number-rows-repeated", 1)))
        columns = range(0)
        for cell in row:
            count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            columns, text = range(columns.stop, columns.stop + count), cell.find("{*}p")
            shown = "" if text is None else "".join(text.itertext())
            is_formula = f"{_TABLE}formula" in cell.attrib
            if is_formula and text is None and f"{_OFFICE}value-type" not in cell.attrib:
                shown = UNCALCULATED
            if re.fullmatch(r"#\S+|Err:\d+", shown) and (
                is_formula or "error" in cell.attrib.values()
            ):
                yield from product(rows, columns, [shown])


def _of_xls(records: bytes, is_by_xlwt: bool) -> _Cells:
    for match in _XLS_CELL.finditer(records):
        row, column = struct.unpack("<HH", match[1] or match[3])
        if code := match[2] or match[4]:
            yield row, column, _XLS_ERRORS[code[0]]
        elif is_by_xlwt:
            yield row, column, UNCALCULATED
