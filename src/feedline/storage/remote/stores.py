"""obstore's client for a URL, with its credentials. For the request process only."""

import base64
import os
import re
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

from obstore.store import AzureStore, GCSStore, HTTPStore, S3Store

_MOST_STORES = 512
#: Escapes that obstore would not write back after decoding: those of "/", "+", "=" and the like.
_KEPT_ESCAPE = re.compile(r"(?i)%(2[146-9A-F]|3[ABD]|40|5[B-F]|7[CE])")


class Target(NamedTuple):
    """What a client is made for."""

    root: str  #: the URL of a bucket or a server, or of one file whose spelling matters
    login: str
    query: str
    stall: float  #: seconds


@dataclass(eq=False)
class Store:
    target: Target
    client: Any
    endpoint: str = ""  #: where the user has set one
    region: str = ""
    lacks_credentials: bool = False


class CredentialsError(Exception):
    """The settings or credentials of a store cannot be loaded."""


_stores: dict[Target, Store] = {}
_regions: dict[str, str] = {}  # of buckets that are not in the configured one
_lock = threading.Lock()


def store_of(url: str, login: str, query: str, stall: float) -> tuple[Store, str]:
    """With the object's key. A store is kept, since it holds the open connections."""
    scheme, _, rest = url.partition("://")
    host, _, key = rest.partition("/")
    root = f"{scheme}://{host.partition('#')[0]}"  # without the mark of a query
    if scheme in ("http", "https") and "%" in key:
        if _KEPT_ESCAPE.search(key) or "\ufffd" in unquote(key):
            root, key = f"{root}/{key.replace('#', '%23').replace('?', '%3F')}", ""
        key = unquote(key)
    target = Target(root, login, query, stall)
    if not (store := _stores.get(target)):
        with _lock:
            if len(_stores) > _MOST_STORES:
                _stores.clear()
            store = _stores[target] = _stores.get(target) or _open(target)
    return store, key


def forget(store: Store) -> None:
    """Have the next request look for credentials again."""
    _stores.pop(store.target, None)


def find_region(store: Store) -> bool:
    """Whether the bucket is in another region, which is then used. S3 tells anyone who asks."""
    root = store.target.root
    with _lock:
        if _regions.get(root, store.region) == store.region:
            endpoint = store.endpoint or f"https://s3.{store.region}.amazonaws.com"
            url = f"{endpoint.rstrip('/')}/{quote(root.removeprefix('s3://'))}"
            try:
                request = urllib.request.Request(url, method="HEAD")
                with urllib.request.urlopen(request, timeout=store.target.stall) as answer:
                    headers = answer.headers
            except urllib.error.HTTPError as refusal:
                headers = refusal.headers
            except OSError:
                return False
            _regions[root] = headers.get("x-amz-bucket-region") or store.region
        forget(store)
        return _regions[root] != store.region


def _open(target: Target) -> Store:
    scheme, _, name = target.root.partition("://")
    stall = timedelta(seconds=target.stall)
    # An object may take any time, as long as its bytes keep coming.
    client: Any = {"connect_timeout": stall, "read_timeout": stall, "timeout": timedelta(days=1)}
    client["allow_http"] = scheme != "https"
    options: Any = {"client_options": client, "retry_config": {"max_retries": 0}}
    if scheme == "s3":
        return _open_s3(target, name, options)
    if scheme == "gs":
        return Store(target, GCSStore(name, **options), os.environ.get("GOOGLE_BASE_URL", ""))
    if scheme == "az":
        endpoint = os.environ.get("AZURE_STORAGE_ENDPOINT", "")
        return Store(target, AzureStore(name, **options), endpoint)
    if target.login:
        login = unquote_to_bytes(target.login if ":" in target.login else f"{target.login}:")
        client["default_headers"] = {"authorization": b"Basic " + base64.b64encode(login)}
    url = f"{target.root}?{target.query}" if target.query else target.root
    return Store(target, HTTPStore(url, **options))


def _open_s3(target: Target, bucket: str, options: dict[str, Any]) -> Store:
    variable = os.environ.get
    endpoint = variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL")
    region = _regions.get(target.root) or variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
    certificates, lacks_credentials = variable("AWS_CA_BUNDLE"), False
    unsigned = variable("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")
    has_keys = variable("AWS_ACCESS_KEY_ID") and variable("AWS_SECRET_ACCESS_KEY")
    profiles = Path(variable("AWS_CONFIG_FILE", "~/.aws/config")).expanduser()
    # Importing boto3 takes longer than a resumed run's first requests.
    if profiles.exists() or not (has_keys or unsigned):
        profile, provider = _profile(with_credentials=not unsigned)
        endpoint, region = endpoint or profile["endpoint"], region or profile["region"]
        certificates = certificates or profile["certificates"]
        lacks_credentials = not (provider or unsigned)
        options["credential_provider"] = provider
    if lacks_credentials:
        options["skip_signature"] = True  # which is enough for a public bucket
    if endpoint:
        options["endpoint"] = endpoint.rstrip("/")
    if certificates:
        options["client_options"]["root_certificate"] = Path(certificates).read_bytes()
    region = region or "us-east-1"
    client = S3Store(bucket, region=region, **options)
    return Store(target, client, endpoint or "", region, lacks_credentials)


def _profile(with_credentials: bool) -> tuple[dict[str, Any], Any]:
    """The settings of the AWS profile in use, and a provider if there are credentials."""
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        session, provider = Session(), None
        config = session.get_scoped_config()
        profile = {
            "endpoint": ConfiguredEndpointProvider(session.full_config, config, "s3").provide(),
            "region": config.get("region"),
            "certificates": config.get("ca_bundle"),
        }
        if with_credentials and session.get_credentials():
            # botocore renews credentials that have less than ten minutes left.
            provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=9))
            provider()  # an expired login shows here, in botocore's own words
    except (BotoCoreError, ClientError) as error:
        raise CredentialsError(str(error)) from None
    return profile, provider
