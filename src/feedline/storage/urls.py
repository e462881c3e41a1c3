"""URLs as addresses. Their secrets are kept apart, so that no message or stored file has them."""

import posixpath
import re
from collections import OrderedDict
from hashlib import blake2b
from typing import NamedTuple

from feedline.errors import FeedlineError

SCHEMES = ("s3", "gs", "az", "http", "https")
_PREFIXES = tuple(f"{scheme}://" for scheme in SCHEMES)
_ANY_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://")
_HTTP = re.compile(r"(?s)(?:([^/?#]*)@)?([^/?#]*(?:#[0-9a-f]{16}(?=/|$))?)([^?#]*)(?:\?([^#]*))?")
_HOST = re.compile(r"(?:[^:\[\]]+|\[[^\]]+\])(?::\d*)?(?:#\w+)?")
#: The parameters by which S3, CloudFront, Cloud Storage and Azure sign a URL.
_SIGNING = re.compile(
    r"(?i)(x-amz-[\w-]+|x-goog-[\w-]+|AWSAccessKeyId|GoogleAccessId|Signature|Expires|Policy"
    r"|Key-Pair-Id|sig|s[eiprstv]|sip|spr|srt|sdd|ses|sk[estv]|sk[ot]id|s[acu]u?o?id)="
)
MOST_ITEMS = 1 << 16


class Secret(NamedTuple):
    """What an HTTP URL had besides its address."""

    login: str  #: user:password
    query: str


#: By the address that they came with. Those of a folder's URL or a pattern's serve all under it.
SECRETS: dict[str, Secret] = {}
#: Those of a dataset's latest items, each for its own address only. An item is made, and so noted
#: here, shortly before its file is read and in the same process.
_ITEMS: OrderedDict[str, Secret] = OrderedDict()


def is_url(address: str) -> bool:
    return address.startswith(_PREFIXES)


def scheme_of(text: str) -> str | None:
    """Of anything written as a URL, whether or not it can be read."""
    found = _ANY_URL.match(text)
    return found[1].lower() if found else None


def can_list(address: str) -> bool:
    return not address.startswith(("http://", "https://"))


def url_address(url: str) -> str:
    """The URL as feedline names it: normalised, and without its login and query.

    If another query has that address already, this one gets a mark as in `item_address`.
    """
    server, path, secret = _split(url)
    if not any(secret):
        return server + path
    if (other := SECRETS.get(server + path)) and _mark(other) != _mark(secret):
        server = server.partition("#")[0] + _mark(secret, always=True)
    SECRETS.pop(address := server + path, None)  # the latest comes last
    SECRETS[address] = secret
    return address


def item_address(url: str) -> str:
    """As `url_address`, for one of any number of URLs, which share nothing with their neighbours.

    A query that does more than sign leaves a mark, its digest: `https://host#0123456789abcdef/get`.
    After the host, that changes no file's name or suffix.
    """
    server, path, secret = _split(url)
    if can_list(server) or "#" in server:
        return server + path
    address = server + _mark(secret) + path
    archives = (address[: -len(path) + found.end()] for found in re.finditer(r"\.\w+(?=/)", path))
    for each in (*archives, address):
        _ITEMS[each] = secret
        _ITEMS.move_to_end(each)
    while len(_ITEMS) > MOST_ITEMS:
        _ITEMS.popitem(last=False)
    return address


def secret_of(address: str) -> Secret | None:
    """Its own; or that of an address inside it, as an archive; or that of the nearest neighbour."""
    if own := _ITEMS.get(address) or SECRETS.get(address):
        return own
    given = list(SECRETS.items())[::-1]
    if inside := [secret for each, secret in given if each.startswith(f"{address}/")]:
        return inside[0]
    folder = address
    while "://" in (folder := posixpath.dirname(folder)):
        beside = (secret for each, secret in given if posixpath.dirname(each) == folder)
        if found := SECRETS.get(folder) or next(beside, None):
            return found
    return None


def _split(url: str) -> tuple[str, str, Secret]:
    """The scheme with the host, the path, and the rest. Refusals quote nothing, as it is secret."""
    scheme, rest = scheme_of(url), url.partition("://")[2]
    if scheme not in ("http", "https"):
        if re.match(r"[^/:]*:.*@", rest) or re.search(r"(?i)[?&](sig|[\w-]*signature)=", rest):
            raise FeedlineError(
                f"A URL with {scheme}:// cannot hold a login or a signature. Put the credentials "
                "in the environment, or give the signed https:// URL."
            )
        return f"{scheme}://", posixpath.normpath(rest), Secret("", "")
    login, host, path, query = (each or "" for each in _HTTP.match(rest).groups())  # type: ignore[union-attr]
    if not _HOST.fullmatch(host):
        raise FeedlineError(
            f"A URL with {scheme}:// has no valid host and port. In a password, write /, ? and # "
            "as %2F, %3F and %23."
        )
    path = posixpath.normpath(f"/{path.lstrip('/')}").rstrip("/")
    return f"{scheme}://{host}", path, Secret(login, query)


def _mark(secret: Secret, always: bool = False) -> str:
    """Empty if the query only signs, so that signing again leaves the address as it is."""
    parts = secret.query.split("&")
    if any(re.match(r"(?i)(sig|[\w-]*signature)=", part) for part in parts):
        parts = [part for part in parts if not _SIGNING.match(part)]
    choice = "&".join(parts).encode("utf-8", "surrogatepass")
    return f"#{blake2b(choice, digest_size=8).hexdigest()}" if choice or always else ""
