"""`bucket` and `website`: somewhere to put data, behind a `Proxy`. Servers start on first use."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from itertools import count

import pytest

from tests.servers.proxy import Proxy
from tests.servers.seaweed import ABSENT, BUCKET, Seaweed, find_weed, free_ports, tied

_NUMBERS = count()
_SERVE_FOLDER = """
import sys
from aiohttp import web
app = web.Application()
app.add_routes([web.static("/", sys.argv[1])])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[2]), access_log=None)
"""


class Bucket:
    """A test's own folder in a bucket. Writes go past the proxy."""

    def __init__(self, server, proxy):
        self.server, self.proxy, self.prefix = server, proxy, f"test{next(_NUMBERS)}"
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def put(self, name, data):
        """Returns the object's URL."""
        self.server.put(f"{self.prefix}/{name}", data)
        return f"{self.url}/{name}"

    def upload(self, path, name=None):
        """A file or a folder. Returns its URL."""
        self.server.upload(path, f"{self.prefix}/{name or path.name}")
        return f"{self.url}/{name or path.name}"

    def delete(self, name):
        self.server.client.delete_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}")


class Website:
    """A test's own `folder`, which a plain HTTP server shows at `url`."""

    def __init__(self, root, proxy):
        self.proxy, self.folder = proxy, root / f"test{next(_NUMBERS)}"
        self.url = f"{proxy.url}/{self.folder.name}"
        self.folder.mkdir()

    def put(self, name, data):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)
        return f"{self.url}/{name}"

    def upload(self, path, name=None):
        copy = shutil.copytree if path.is_dir() else shutil.copyfile
        copy(path, self.folder / (name or path.name))
        return f"{self.url}/{name or path.name}"

    def delete(self, name):
        (self.folder / name).unlink()


@pytest.fixture(scope="session")
def _seaweed(tmp_path_factory):
    if not find_weed():
        (pytest.fail if os.environ.get("FEEDLINE_REQUIRE_S3") else pytest.skip)(ABSENT)
    with (
        contextlib.closing(Seaweed(tmp_path_factory.mktemp("seaweed"))) as server,
        contextlib.closing(Proxy(server.port)) as proxy,
    ):
        yield server, proxy


@pytest.fixture
def bucket(_seaweed, monkeypatch):
    """The environment leads to it, for this process and those that it starts."""
    server, proxy = _seaweed
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
    proxy.reset()
    return Bucket(server, proxy)


@pytest.fixture(scope="session")
def _web_server(tmp_path_factory):
    root, [port] = tmp_path_factory.mktemp("website"), free_ports(1)
    server = tied([sys.executable, "-c", _SERVE_FOLDER, root, port], stdout=subprocess.DEVNULL)
    for _ in range(600):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.1)
    with contextlib.closing(Proxy(port)) as proxy:
        yield root, proxy
    server.communicate(b"\n")


@pytest.fixture
def website(_web_server):
    root, proxy = _web_server
    proxy.reset()
    return Website(root, proxy)
