"""The GSM 03.38 alphabet. One character outside it cuts an SMS segment from 160 characters to 70."""

import unicodedata

_BASIC = frozenset(
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
_ESCAPED = frozenset("^{}\\[~]|€")
_ALPHABET = _BASIC | _ESCAPED
_LOOKALIKES = dict(zip("‘’`“”–—−×µμłŁ", "'''\"\"---xuulL", strict=True)) | {"°": "", "±": "+/-", "σ": "sd"}


def _lookalike(character: str) -> str:
    if character in _ALPHABET:
        return character
    parts = unicodedata.normalize("NFKD", _LOOKALIKES.get(character, character))
    return "".join(part for part in parts if not unicodedata.combining(part))


def simplify(text: str) -> str:
    """The text in the alphabet if lookalikes get it there; otherwise as it is, so that it stays readable."""
    if _ALPHABET.issuperset(text):
        return text
    simple = "".join(map(_lookalike, text))
    return simple if _ALPHABET.issuperset(simple) else text


def fits_one_segment(text: str) -> bool:
    if _ALPHABET.issuperset(text):
        return len(text) + sum(map(text.count, _ESCAPED)) <= 160
    return len(text.encode("utf-16-le")) <= 2 * 70
