"""Numbers as people type them: signs, currencies, units, grouping and either decimal mark."""

import re
import unicodedata
from typing import NamedTuple

PLAIN = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf(?:inity)?))")
# Digits that a double would not give back as they were written.
CODE = re.compile(r"[+-]?0[0-9].*|[+-]?[0-9]{16,}|\+[0-9]{7,}")
_CURRENCY = r"(?:[A-Z]{0,3}[$€£¥₹₩₽₺₪฿₫₴₦¢]|USD|EUR|GBP|CHF|JPY|kr\.?|zł|Kč)"
_DRESSED = re.compile(
    rf"""(?P<open>\()? \s* (?P<sign>[+-])? \s* (?P<currency>{_CURRENCY})? \s* (?P<late_open>\()? (?P<late_sign>[+-])?
    (?P<digits>[0-9](?:[0-9.,' ]*[0-9])?[.,]?|[.,][0-9]+) (?P<exponent>[eE][+-]?[0-9]+)?
    (?P<trailing_sign>-)? \s* (?P<unit>%|{_CURRENCY}|°?[^\W\d_][^\s\d()]{{0,7}}[23]?)? \s* (?P<close>\))?""",
    re.VERBOSE,
)
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2012": "-", "\u2010": "-", "\u2019": "'"})
_BODIES = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?P<g>[{other}' ])[0-9]{{3}})(?:(?P=g)[0-9]{{3}})*"
        rf"|[1-9][0-9]?(?:{re.escape(other)}[0-9]{{2}})+{re.escape(other)}[0-9]{{3}})(?:{re.escape(mark)}[0-9]*)?"
    )
    for mark, other in ((".", ","), (",", "."))
}
_CURRENCY_OR_PERCENT = re.compile(f"%|{_CURRENCY}")


class TypedNumber(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma; None where that is impossible."""

    with_point: float | None
    with_comma: float | None
    unit: str

    @property
    def has_word(self) -> bool:
        """Whether letters follow the number, which may be a unit, a typing slip, or part of a label."""
        return bool(self.unit) and not _CURRENCY_OR_PERCENT.fullmatch(self.unit)


def typed_number(text: str) -> TypedNumber | None:
    """What a cell could mean as a number, or None."""
    if PLAIN.fullmatch(text):
        grouped = "." in text and _BODIES[","].fullmatch(text.lstrip("+-"))
        return TypedNumber(float(text), float(text.replace(".", "")) if grouped or "." not in text else None, "")
    match = _DRESSED.fullmatch(text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_SIGNS))
    if match is None or bool(match["open"] or match["late_open"]) != bool(match["close"]):
        return None
    signs = [match[name] for name in ("sign", "late_sign", "trailing_sign", "close") if match[name]]
    if len(signs) > 1 or (match["currency"] and match["unit"]):
        return None
    sign, digits = "-" if signs and signs != ["+"] else "", match["digits"]
    with_point, with_comma = (
        float(sign + re.sub(f"[^0-9{mark}]", "", digits).replace(",", ".") + (match["exponent"] or ""))
        if body.fullmatch(digits)
        else None
        for mark, body in _BODIES.items()
    )
    if with_point is None and with_comma is None:
        return None
    return TypedNumber(with_point, with_comma, match["currency"] or match["unit"] or "")
