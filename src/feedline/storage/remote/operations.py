"""The requests behind `client`'s functions, as the request process makes them."""

from typing import Any

import obstore

from feedline.storage.place import ReplacedError, Stat
from feedline.storage.remote import faults, stores
from feedline.storage.remote.stores import Store

_WEAK = "W/"  # begins a version that is no entity tag, so that If-Match cannot take it
_answered: set[str] = set()  # buckets and servers


def answer(
    method: str, url: str, login: str, query: str, stall: float, arguments: tuple[Any, ...]
) -> tuple[Any, Any]:
    """A value or an exception to raise, and the bytes that go with it."""
    try:
        store, key = stores.store_of(url, login, query, stall)
    except Exception as error:
        return faults.of_opening(error, url), b""
    root = store.target.root
    if method == "get" and arguments[2]:  # its version came from there, perhaps to another process
        _answered.add(root)
    try:
        result = _METHODS[method](store, key, *arguments)
    except ReplacedError:
        return ReplacedError(url), b""
    except Exception as error:
        if url.startswith("s3:") and faults.may_be_region(error) and stores.find_region(store):
            return answer(method, url, login, query, stall, arguments)
        fault = faults.of_request(error, url, store, root in _answered)
        if faults.status_of(error):
            _answered.add(root)
        if faults.status_of(error) in (400, 401, 403):
            stores.forget(store)
        return fault, b""
    _answered.add(root)
    return result


def _head(store: Store, key: str) -> tuple[Stat | None, bytes]:
    try:
        meta = _describe(store, key)
    except Exception as error:
        # To one who may list only some prefixes, S3 answers 403 for a key that is not there.
        is_denied = faults.status_of(error) == 403 and store.target.root.startswith("s3:")
        if faults.is_absent(error) or (is_denied and _is_prefix(store, key)):
            return None, b""
        raise
    return meta and _stat(meta), b""


def _list_folder(store: Store, key: str) -> tuple[list[tuple[str, Stat]], bytes]:
    key = key.rstrip("/")
    found, start = obstore.list_with_delimiter(store.client, key or None), len(key) + bool(key)
    entries = {meta["path"][start:]: _stat(meta) for meta in found["objects"]}
    # Some tools mark a folder by an object of its name; others by one in it, without a name.
    entries |= {path[start:]: Stat(True) for path in found["common_prefixes"]}
    entries.pop("", None)
    return list(entries.items()), b""


def _get(store: Store, key: str, offset: int, length: int, version: str) -> tuple[str, Any]:
    options: Any = {}
    if length > 0:
        options["range"] = (offset, offset + length)
    elif offset:
        options["range"] = {"offset": offset}
    if version and not version.startswith(_WEAK):
        options["if_match"] = f'"{version}"'
    try:
        result = obstore.get(store.client, key, options=options) if length else None
    except Exception as error:
        if (status := faults.status_of(error)) == 412:
            raise ReplacedError from None
        if status != 416:  # the range begins past the end
            raise
        result = None
    found = _version(result.meta if result else _describe(store, key, may_be_folder=False))
    if version and found != version:
        raise ReplacedError
    return found, result.bytes() if result else b""


def _describe(store: Store, key: str, may_be_folder: bool = True) -> Any:
    """obstore's metadata; None for a folder in Azure's Data Lake, which answers as an object."""
    if not store.target.query:  # a signature is for one method
        try:
            result = obstore.get(store.client, key, options={"head": True})
        except Exception as error:
            refused = faults.status_of(error) in (403, 405, 501)
            if not (refused or "MissingContentLength" in str(error)):
                raise
        else:
            is_folder = may_be_folder and result.attributes.get("hdi_isfolder") == "true"
            return None if is_folder else result.meta
    try:
        return obstore.get(store.client, key, options={"range": (0, 1)}).meta
    except Exception as error:
        if faults.status_of(error) != 416 and "RangeNotSupported" not in str(error):
            raise
    return obstore.get(store.client, key).meta  # the body is never read


def _is_prefix(store: Store, key: str) -> bool:
    return bool(next(iter(obstore.list(store.client, key, chunk_size=1)), None))


def _stat(meta: Any) -> Stat:
    return Stat(False, meta["size"], _version(meta))


def _version(meta: Any) -> str:
    """Azure's listings leave out the quotes that its answers have."""
    tag = meta["e_tag"] or ""
    if tag.strip('"') and not tag.startswith(_WEAK):
        return tag.strip('"')
    return f"{_WEAK}{tag[2:]} {meta['size']} {meta['last_modified'].timestamp():.0f}"


_METHODS: dict[str, Any] = {"head": _head, "list_folder": _list_folder, "get": _get}
