"""Formulas that Calamine gives as empty or 0: those with no saved value, and errors in .ods."""

import re
from io import BytesIO
from zipfile import ZipFile

UNCALCULATED = "#UNCALCULATED!"
"""What stands for a formula that a program wrote and no spreadsheet has calculated."""
BY_XLWT = b"\x5c\x00\x70\x00None"
"""The WriteAccess record of the xlwt library, which saves empty text for every formula."""

_XLSX_FORMULA = re.compile(
    rb"""<(?:\w+:)?c\b (?![^>]*t="str") (?=[^>]*(?P<place>\sr="\w+")|) [^>]*+ (?<!/)> \s*
    <(?:\w+:)?f\b .*? (?:<(?:\w+:)?v>(?P<value>[^<]*).*?)? </(?:\w+:)?c>""",
    re.VERBOSE | re.DOTALL,
)
_ODS_FORMULA = re.compile(
    rb"""<table:table-cell (?=[^>]*(?::formula=|"error")) (?P<attributes>[^>]*?) (?P<end>/?>)
    (?=\s*<text:p>(?P<error>\#[^\s<]+|Err:\d+)<|)""",
    re.VERBOSE,
)


def with_formulas_shown(archive: ZipFile) -> bytes:
    """A copy of a zipped workbook in which those cells are text, such as #DIV/0!."""
    parts = {name: archive.read(name) for name in archive.namelist()}
    # XlsxWriter saves 0 for every formula, and asks for them all to be calculated on opening.
    may_be_zeros = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
    with ZipFile(content := BytesIO(), "w") as copy:
        for name, xml in parts.items():
            if name == "content.xml":
                xml = _ODS_FORMULA.sub(_ods_cell, xml)
            elif name.startswith("xl/worksheets/") and (b"</f>" in xml or b":f>" in xml):
                xml = _xlsx_sheet(xml, may_be_zeros)
            copy.writestr(name, xml)
    return content.getvalue()


def _xlsx_sheet(xml: bytes, may_be_zeros: bool) -> bytes:
    values = (cell["value"] for cell in _XLSX_FORMULA.finditer(xml))
    are_zeros = may_be_zeros and all(value in (None, b"", b"0") for value in values)
    text = rb'<c\g<place> t="str"><v>%b</v></c>' % UNCALCULATED.encode()
    return _XLSX_FORMULA.sub(lambda c: c.expand(text) if are_zeros or not c["value"] else c[0], xml)


def _ods_cell(cell: re.Match[bytes]) -> bytes:
    if not cell["error"] and b"office:value-type" in cell["attributes"]:
        return cell[0]
    kept = re.sub(rb'\soffice:\S+="[^"]*"', b"", cell["attributes"])
    text = cell["error"] or UNCALCULATED.encode()
    return b'<table:table-cell%b office:string-value="%b"%b' % (kept, text, cell["end"])
