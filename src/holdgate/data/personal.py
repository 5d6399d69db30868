"""The one rule for text that is not to be committed or published: card, bank and phone numbers, e-mail, secrets."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[A-Za-z]{2,24}")
SECRET = re.compile(
    r"\b(?:(?:sk|rk|xox[a-z]|glpat)[-_][\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|hf_\w{30,}|AKIA[A-Z0-9]{16}"
    r"|AIza[\w-]{30,}|eyJ[\w-]{10,500}\.[\w-]{10,}|holdgate-secret-key-\S+|AGE-SECRET-KEY-\w+|Bearer [\w.=-]{24,})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----|://[^\s/:@]{1,64}:[^\s/@]{1,128}@"
)
# The rest are compiled on first use, as every command imports this file.
_ANY_EMAIL = r"(?i)[\w.+-](?:@|%40| ?[\[(]at[\])] ?)[\w-]{1,63}(?:\.| ?[\[(]dot[\])] ?)[^\W\d_]{2}"
_TOLD_SECRET = (
    r"(?i)(?<![a-z])(?:pass(?:word|wort|code|phrase|wd)|pwd|pin|cv[vc]|secret|token|(?:api|access|secret)[ _-]?key)"
    r"""["']?(?:\s?[:=]\s?\S{3}|\s(?:is\s|was\s|to\s)?(?=\S{3})\S{0,60}\d)"""
)
_IBAN = r"(?i)(?<![a-z0-9])(?=([a-z]{2} ?\d\d(?:[\s.-]?[a-z0-9]){11,30}))"
_DIGITS = r"\+?\(?\d(?:[\s()./-]{0,3}\d){5,}"
_DATE_OR_AMOUNT = (
    r"(?<![\d.+/-])(?:(?:19|20)\d\d([./-])[01]?\d\1[0-3]?\d|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d|\d{1,9}\.\d\d)"
    r"(?![./-]?\d)"
)
# What stands before a number says whether it is a person's or a thing's.
_OF_A_PERSON = (
    r"(?i)(?:(?<![a-z])(?:(?:tele|cell)?phone|t[eé]l(?:[eé]fono?e?|[eé]phone)?|mobile?|m[oó]vil|cell|celular|handy|fax"
    r"|call(?:ed|back)?|ring|dial|sms|whatsapp|(?:text|reach|contact) (?:me|us)|my number|rufnummer|telefonnummer"
    r"|appele[rz]|ll[aá]m\w{1,5}|card|visa|amex|mastercard|account|acct|a/c|routing|sort code|iban|bsb|konto\w{0,6}"
    r"|cuenta|compte|ssn)(?![a-z])|电话|電話|手机|携帯|전화|телефон|账号|卡号)\D{0,25}$"
)
_OF_A_THING = (
    r"(?i)(?<![a-z])(?:order|ord|invoice|inv|ref|reference|tracking|parcel|ticket|booking|sku|item|serial|isbn"
    r"|bestell\w{0,6}|commande|pedido|订单号?)(?:[ _:#-]|id|is|n[or]\.?|number){0,8}$"
)
_PART_OF_A_CODE = r"(?:#|[A-Z]-?|[a-z])$"
_LONGEST_NUMBER = 19  # digits
_WITHOUT_A_PREFIX = ("US", "CN", "IN", "BR", "MX", "RU")  # where ten digits or more need no leading zero


def is_personal(value: object, name: str = "") -> bool:
    """Looks at every nested key and value. A field's name counts as the word before its value."""
    if isinstance(value, Mapping):
        return any(is_personal(key) or is_personal(each, str(key)) for key, each in value.items())
    if isinstance(value, list | tuple):
        return any(is_personal(each, name) for each in value)
    if value is None or value == "" or isinstance(value, bool):
        return False
    text = _plain(f"{name}: {str(value).removesuffix('.0')}")
    is_secret = SECRET.search(text) or re.search(_TOLD_SECRET, text)
    return bool(is_secret or re.search(_ANY_EMAIL, text) or any(personal_numbers(text)))


def personal_numbers(text: str) -> Iterator[str]:
    text = re.sub(_DATE_OR_AMOUNT, "*", _plain(text))
    yield from (match[1] for match in re.finditer(_IBAN, text) if _starts_with_an_iban(match[1]))
    for match in re.finditer(_DIGITS, text):
        number, before = match[0], text[max(0, match.start() - 50) : match.start()]
        is_in_a_code, rest = re.search(_PART_OF_A_CODE, before), number.partition(" ")[2]
        if any(map(_is_card, _stretches(number))):
            yield number
        elif re.search(_OF_A_THING, before):
            is_set_out = not is_in_a_code and len(re.findall(r"\d+|\+", number)) > 1
            if (is_set_out and _is_phone(number)) or (len(rest) >= 10 and _is_phone(rest)):
                yield number
        elif re.search(_OF_A_PERSON, before):
            yield number
        elif not (is_in_a_code and number.isdecimal()):
            yield from filter(_is_phone, _stretches(number))


def _plain(text: str) -> str:
    """With the digits and dashes of every script as ASCII, and nothing invisible."""
    if text.isascii():
        return text
    text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text))
    return "".join(str(unicodedata.decimal(each, each)) for each in text if unicodedata.category(each) != "Cf")


def _stretches(number: str) -> Iterator[str]:
    """A number may stand next to others, such as a card's expiry."""
    parts = number.split()
    for start in range(len(parts)):
        for end in range(start + 1, min(len(parts), start + _LONGEST_NUMBER) + 1):
            yield " ".join(parts[start:end])


def _is_card(number: str) -> bool:
    from stdnum import luhn

    digits = re.sub(r"\D", "", number)
    return bool(re.fullmatch(r"[2-6]\d{12,18}|8\d{15}", digits) and luhn.is_valid(digits))


def _starts_with_an_iban(text: str) -> bool:
    from stdnum import iban

    compact = re.sub(r"[\s.-]", "", text)
    return any(iban.is_valid(compact[:end], check_country=False) for end in range(15, len(compact) + 1))


def _is_phone(number: str) -> bool:
    """Nearly any digits are a phone number somewhere, so bare ones need a trunk prefix or a large country."""
    digits = re.sub(r"\D", "", number)
    if not 7 <= len(digits) <= 17:
        return False
    import phonenumbers

    def is_valid(text: str, region: str | None) -> bool:
        try:
            parsed = phonenumbers.parse(text, region)
        except phonenumbers.NumberParseException:
            return False
        return phonenumbers.is_valid_number(parsed) if region else phonenumbers.is_possible_number(parsed)

    if number.startswith(("+", "00")):
        return is_valid(f"+{digits.removeprefix('00')}", None)
    if re.fullmatch(r"(?:1[ .-])?(?:\(?\d{3}\)?[ .-]{0,3})?\d{3}[.-]\d{4}|\(?\d{3}\)? ?\d{3} \d{4}", number):
        return True  # the North American shape, whether or not the area exists
    if len(digits) >= 8 and (number != digits or digits.startswith("0")):
        return any(is_valid(number, region) for region in phonenumbers.SUPPORTED_REGIONS)
    return len(digits) >= 10 and any(is_valid(number, region) for region in _WITHOUT_A_PREFIX)
