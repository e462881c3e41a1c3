"""URLs as addresses. Their secrets are kept apart, so that no message or stored file has them."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import urlsplit

SCHEMES = ("s3", "gs", "az", "http", "https")
_PREFIXES = tuple(f"{scheme}://" for scheme in SCHEMES)
_ANY_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://")


class Secret(NamedTuple):
    """What an HTTP URL had besides its address."""

    login: str  #: user:password
    query: str


#: By the address that they came with. Those of a folder's URL or a pattern's serve all under it.
SECRETS: dict[str, Secret] = {}


def is_url(address: str) -> bool:
    return address.startswith(_PREFIXES)


def scheme_of(text: str) -> str | None:
    """Of anything written as a URL, whether or not it can be read."""
    found = _ANY_URL.match(text)
    return found[1].lower() if found else None


def can_list(address: str) -> bool:
    return not address.startswith(("http://", "https://"))


def url_address(url: str) -> str:
    """The URL as feedline names it: normalised, and without its login and query."""
    scheme, rest = scheme_of(url), url.partition("://")[2]
    if scheme not in ("http", "https"):
        return f"{scheme}://{posixpath.normpath(rest)}"
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    address = f"{scheme}://{posixpath.normpath(host + parts.path)}"
    if login or parts.query:
        SECRETS.pop(address, None)  # the latest comes last
        SECRETS[address] = Secret(login, parts.query)
    return address


def secret_of(address: str) -> Secret | None:
    """Its own; or that of an address inside it, as an archive; or that of the nearest neighbour."""
    if address in SECRETS:
        return SECRETS[address]
    given = list(SECRETS)[::-1]
    inside = [each for each in given if each.startswith(f"{address}/")]
    beside = [each for each in given if address.startswith(f"{posixpath.dirname(each)}/")]
    return next((SECRETS[each] for each in (*inside, *beside)), None)
