"""Parsers for the values of settings, as people type them.

A parser raises ValueError for a bad value. The message is the end of a sentence, such as "must be above 0", and the
caller puts the variable's name in front.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from x402_trust.base import solana
from x402_trust.base.chains import CHAINS, EVM_ADDRESS
from x402_trust.base.environment import REFERENCE, expand
from x402_trust.base.money import UNITS_PER_USD
from x402_trust.base.text import plain

# The smallest useful result, a summary with its payment and its verification, needs about this many bytes.
MIN_RESULT_BYTES = 2000
KEY = re.compile(r"(?:0[xX])?([0-9a-fA-F]{64})")
_SECP256K1_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_MAX_SECONDS = 100 * 366 * 86_400
_DOLLARS = re.compile(r"\$?\s*([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)")


def object_name(value: object) -> str:
    """The name of a Python object, as `package.module:attribute`."""
    module, _, attribute = str(value).partition(":")
    if not isinstance(value, str) or not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
        raise ValueError("must have the form module:attribute, such as my_wallet:make_signer")
    return value


def private_key(value: object) -> str:
    """The 64 hex digits of a wallet key, without `0x`."""
    match = KEY.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match or not 0 < int(match[1], 16) < _SECP256K1_ORDER:
        raise ValueError("is malformed: a private key is 64 hex digits, with or without 0x")
    return match[1]


def rpc_url(value: object) -> None:
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", str(value), re.IGNORECASE):
        raise ValueError("is not an http(s) URL")


def database_url(value: object) -> None:
    if not re.fullmatch(r"postgres(ql)?://\S*", str(value)):
        raise ValueError("is not a postgresql:// URL")


def agent(value: object) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,39}", name := str(value).strip().lower()):
        raise ValueError("must be a name of up to 40 letters, digits, dots, dashes and underscores")
    return name


def label(value: object) -> str:
    """A name that the user chooses freely, such as a job's."""
    if not (isinstance(value, str) and 0 < len(text := value.strip()) <= 100 and text.isprintable()):
        raise ValueError("must be text of 1 to 100 printable characters")
    return text


def duration(value: object) -> int:
    """A number of seconds, from a `timedelta` or from text such as `90s`, `15m`, `1h` or `30d`."""
    if isinstance(value, timedelta):
        seconds = int(value.total_seconds())
    elif match := re.fullmatch(r"0|([0-9]{1,9}) ?([smhdw])", str(value).strip().lower()):
        seconds = int(match[1]) * _SECONDS[match[2]] if match[1] else 0
    else:
        raise ValueError("cannot be read: write a whole number and s, m, h, d or w, such as 30m, 1h or 7d")
    if not 0 <= seconds <= _MAX_SECONDS:
        raise ValueError("must be between 0 and 100 years")
    return seconds


def expiry(value: object) -> int | None:
    """A time in the future, in epoch milliseconds, from a length of time or a date. `never` gives None.

    A date or a time without a zone is read as UTC.
    """
    if (text := str(value).strip()).lower() in ("never", "none"):
        return None
    try:
        when = datetime.fromisoformat(text) if re.match(r"[0-9]{4}-", text) else None
        ahead = when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time() if when else duration(value)
    except (ValueError, OverflowError):
        raise ValueError(
            "cannot be read: write a length of time such as 30d, a date such as 2027-06-30, or never"
        ) from None
    if not 0 < ahead <= _MAX_SECONDS:
        raise ValueError("must be in the future, and within 100 years")
    return round(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * 1000 if when else (time.time() + ahead) * 1000)


def start_of_period(value: object) -> int:
    """A date or a time, in epoch milliseconds. One without a zone is read as UTC."""
    return _moment(str(value).strip(), days=0)


def end_of_period(value: object) -> int:
    """Like `start_of_period`, but a date means the end of that day."""
    return _moment(str(value).strip(), days=1)


def _moment(text: str, days: int) -> int:
    try:
        moment = datetime.fromisoformat(text)
        if len(text) <= len(date.min.isoformat()):
            moment += timedelta(days)
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise ValueError("is not a date such as 2026-12-01, or a time such as 2026-12-01T09:30Z") from None


def _dollars(value: object) -> Decimal:
    text = format(Decimal(str(value)), "f") if type(value) in (float, Decimal) else str(value).strip()
    if not (match := _DOLLARS.fullmatch(text)):
        raise ValueError("cannot be read: write dollars with a point and no comma or sign, such as 0.10")
    return Decimal(match[1])


def units(value: object) -> int:
    return int(_dollars(value) * UNITS_PER_USD)


def exact_units(value: object) -> int:
    """An amount to send. Unlike a cap, it is never rounded."""
    if not (amount := units(value)) or amount != _dollars(value) * UNITS_PER_USD:
        raise ValueError("must be above 0, with at most six decimals")
    return amount


def units_or_unlimited(value: object) -> int | None:
    # Only an exact zero means "no limit". A tiny amount that rounds down to zero units is still a limit.
    return units(value) if _dollars(value) else None


def whole(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text := str(value).strip()):
        raise ValueError("cannot be read: write a whole number, digits only")
    return int(text)


def size(value: object) -> int:
    """A number of bytes, such as `500000`, `500 MB` or `4GiB`. A kB has 1,000 bytes, and a KiB has 1,024."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,3})?) ?(?:([kmgt])(i?))?b?", str(value).strip().lower())
    factor = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ") if match else 0
    if not match or (number := int(Decimal(match[1]) * factor)) < 1:
        raise ValueError("cannot be read: write a size above 0, such as 500000, 500MB or 4GiB")
    return number


def positive(value: object) -> int:
    if not (number := whole(value)):
        raise ValueError("must be above 0")
    return number


def result_bytes(value: object) -> int:
    if 0 < (number := whole(value)) < MIN_RESULT_BYTES:
        raise ValueError(f"must be 0 or at least {MIN_RESULT_BYTES}")
    return number


def one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (choice := str(value).strip().lower()) not in choices:
            raise ValueError(f"must be {' or '.join(choices)}")
        return choice

    return read


def _listed(value: object) -> list[str]:
    return [word.lower() for word in _words(value)]


def _words(value: object) -> list[str]:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple | set | frozenset) else str(value)
    return re.findall(r"[^\s,;]+", text)


def chains(value: object) -> tuple[int, ...]:
    known = {name: chain.id for chain in CHAINS.values() for name in (str(chain.id), chain.network)}
    if not (names := _listed(value)) or not known.keys() >= set(names):
        choices = " and ".join(f"{chain.id} ({chain.name})" for chain in CHAINS.values())
        raise ValueError(f"must list chain ids out of {choices}")
    return tuple(dict.fromkeys(known[name] for name in names))


def schemes(value: object) -> frozenset[str]:
    if "exact" not in (names := frozenset(_listed(value))) or not names <= {"exact", "upto"}:
        raise ValueError("must be `exact`, or `exact,upto` to pay by usage too")
    return names


def payees(value: object) -> frozenset[str]:
    if not (addresses := _words(value)) or not all(map(is_a_payee, addresses)):
        raise ValueError("must list 0x addresses or Solana addresses, separated by commas")
    return frozenset(addresses)


def is_a_payee(text: str) -> bool:
    return bool(EVM_ADDRESS.fullmatch(text.lower())) or solana.is_address(text)


def is_a_key(text: str) -> bool:
    """Whether the text is a wallet key, for either kind of wallet."""
    return bool(KEY.fullmatch(text) or solana.KEY.fullmatch(text.strip("[] \r\n")))


def score(value: object) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?", text := str(value).strip()) or float(text) > 100:
        raise ValueError("must be a number from 0 to 100")
    return float(text)


def origins(value: object) -> frozenset[str]:
    """A list of origins. A host without a scheme, such as `example.com`, means `https://example.com`."""
    from x402_trust.base import urls

    with suppress(ValueError):
        found = [urls.parse(text if "://" in text else f"https://{text}") for text in _listed(value)]
        if all(url.raw_path == b"/" for url in found):
            return frozenset(map(urls.origin, found))
    raise ValueError("must list origins without a path, such as https://api.example.com, separated by commas")


def origin(value: object) -> str:
    """One origin with its scheme, such as `https://console.example.com`."""
    from x402_trust.base import urls

    with suppress(ValueError):
        if (url := urls.parse(str(value).strip())).raw_path == b"/":
            return urls.origin(url)
    raise ValueError("must be an address without a path, such as https://console.example.com")


def port(value: object) -> int:
    if (number := whole(value)) > 65_535:
        raise ValueError("must be from 0 to 65535")
    return number


def hosts(value: object) -> frozenset[str]:
    """A list of hosts. Each host includes its subdomains, so a leading `*.` is ignored. A URL means its host."""
    from x402_trust.base import urls

    try:
        names = [re.sub(r"^(https?://)?\*?\.?", "https://", text) for text in _listed(value)]
        return frozenset(urls.host(urls.parse(name)) for name in names)
    except ValueError:
        raise ValueError("must list hosts, such as example.com, separated by commas") from None


def host(value: object) -> str:
    """One host, or a URL, which means its host."""
    with suppress(ValueError):
        (name,) = hosts(value)
        return name
    raise ValueError("must be one host, such as api.example.com")


def sellers(value: object) -> tuple[str, ...]:
    """The only hosts that may be paid. The word `any` gives an empty tuple, which means no restriction.

    A single word such as `com` is refused, because it would allow every host that ends in it.
    """
    if (given := _listed(value)) == ["any"]:
        return ()
    found = hosts(given)
    if not found or not all(host == "localhost" or re.search("[.:]", host) for host in found):
        raise ValueError("must list hosts, such as example.com, or be the single word `any`")
    return tuple(sorted(found))


def path(value: str | Path) -> Path:
    """The path with `~` expanded. If the path is given as a string, references to variables are expanded too."""
    if isinstance(value, str):
        value = expand(value, os.environ)
        # A directory that exists may really have a $ or a % in its name.
        if (unknown := REFERENCE.search(value)) and not (Path(value).is_absolute() and os.path.isdir(value)):  # noqa: PTH112
            raise ValueError(f"refers to {plain(unknown[0], 40)}, which is not set here: write the full path")
    try:
        return Path(value).expanduser()
    except RuntimeError:
        raise ValueError("starts with a home directory that is not known: write the full path") from None
