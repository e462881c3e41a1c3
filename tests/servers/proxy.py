"""An HTTP proxy on the loopback that adds latency, notes requests and plays faults.

It has a process of its own: forked workers would hold a thread's sockets open.
"""

import contextlib
import os
import pickle
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from typing import NamedTuple
from urllib.parse import unquote

_RANGE = re.compile(rb"(?i)\r\nrange: bytes=(\d*)-(\d*)")
_LENGTH = re.compile(rb"(?i)\r\ncontent-length: (\d+)")
_CHUNK = 1 << 20


class Request(NamedTuple):
    method: str  #: GET, HEAD or LIST
    path: str  #: decoded, without the query
    offset: int
    length: int  #: or -1
    head: str  #: as it was sent
    fault: object  #: that it met, or None


def answer(status, body="", headers=None):
    """A whole answer, to be played as a fault."""
    fields = {"Content-Length": len(body.encode()), **(headers or {})}
    lines = [f"HTTP/1.1 {status} Played", *(f"{name}: {each}" for name, each in fields.items())]
    return "\r\n".join([*lines, "", body]).encode()


class Proxy:
    """For GET and HEAD."""

    def __init__(self, port):
        command = [sys.executable, "-IS", __file__, str(port)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.url = f"http://127.0.0.1:{pickle.load(self._process.stdout)}"
        self.pid = self._process.pid

    def delay(self, seconds):
        self._call("delay", seconds)

    def fail(self, fault, times=1, after=0, match="", method=None):
        """Play `fault` `times` times (None: always), once `after` requests have passed.

        Only requests count whose decoded path and query hold the regular expression `match`.
        A fault is a status, or an `answer`, or one of: "reset", "cut" and "stall"
        (halfway through the body), "silence", "hold" (until `heal`), "damage" (zeros for a body),
        "no ranges", "no conditions" (If-Match is dropped), "weak etag" and "no etag".
        """
        self._call("fail", [fault, times, after, match, method])

    def requests(self, method=None, match=""):
        """Since the last `reset` or `forget`."""
        seen = [Request(*each) for each in self._call("requests")]
        return [r for r in seen if method in (None, r.method) and re.search(match, r.path)]

    def forget(self):
        self._call("forget")

    def heal(self):
        self._call("heal")

    def reset(self):
        self.forget()
        self.heal()
        self.delay(0)

    def close(self):
        self._process.kill()
        self._process.communicate()

    def _call(self, *message):
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


class _Server:
    def __init__(self, port):
        self._port, self._lock = port, threading.Lock()
        self._latency, self._rules, self._seen = 0, [], []
        self._healed = threading.Event()

    def delay(self, seconds):
        self._latency = seconds

    def fail(self, rule):
        self._healed.clear()
        self._rules.append(rule)

    def requests(self):
        return list(self._seen)

    def forget(self):
        self._seen = []

    def heal(self):
        self._rules = []
        self._healed.set()

    def accept(self, listener):
        while True:
            threading.Thread(target=self._serve, args=listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.socket() as origin:
            origin.connect(("127.0.0.1", self._port))
            for each in (client, origin):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.closing(_Pipe()) as pipe:
                while True:
                    request = b"".join(_read_head(client))
                    fault = self._note(request)
                    if fault == "hold":
                        self._healed.wait()
                    if self._latency:
                        time.sleep(self._latency)
                    _pass_on(request, fault, client, origin, pipe)

    def _note(self, request):
        head = request.decode("latin-1")
        method, target, _ = head.split(" ", 2)
        method = "LIST" if "list-type=" in target else method
        offset, length, fault = 0, -1, None
        if found := _RANGE.search(request):
            offset = int(found[1]) if found[1] else -int(found[2])
            length = int(found[2]) + 1 - offset if found[1] and found[2] else -1
        with self._lock:
            for rule in self._rules:
                kind, times, after, match, only = rule
                if times == 0 or only not in (None, method):
                    continue
                if re.search(match, unquote(target)):
                    rule[1:3] = (times, after - 1) if after else (times and times - 1, 0)
                    if not after:
                        fault = kind
                        break
            path = unquote(target.partition("?")[0])
            self._seen.append((method, path, offset, length, head, fault))
        return fault


class _Pipe:
    """Moves a body between sockets, where the system can without copying it."""

    def __init__(self):
        self._out, self._in = os.pipe()

    def move(self, origin, client, size):
        while size > 0:
            if hasattr(os, "splice"):
                moved = left = os.splice(origin.fileno(), self._in, size)
                while left:
                    left -= os.splice(self._out, client.fileno(), left)
            else:
                client.sendall(data := origin.recv(min(size, _CHUNK)))
                moved = len(data)
            if not moved:
                raise ConnectionError
            size -= moved

    def close(self):
        os.close(self._out)
        os.close(self._in)


def _pass_on(request, fault, client, origin, pipe):
    """Raises `ConnectionError` to end the connection."""
    if isinstance(fault, int):
        fault = answer(fault)
    if isinstance(fault, bytes):
        client.sendall(fault)
        return
    if fault == "reset":
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if fault == "silence":
        client.recv(1)  # until the client gives up
    if fault in ("reset", "silence"):
        raise ConnectionError
    if dropped := {"no ranges": b"range", "no conditions": b"if-match"}.get(fault):
        request = re.sub(rb"(?i)\r\n%s:[^\r]*" % dropped, b"", request)
    origin.sendall(request)
    head, body = _read_head(origin)
    if fault in ("weak etag", "no etag"):
        etag = rb"\r\nETag: W/\1" if fault == "weak etag" else b""
        head = re.sub(rb"(?i)\r\netag: ([^\r]*)", etag, head)
    length = _LENGTH.search(head)
    if request.startswith(b"HEAD") or not length:
        while b"chunked" in head and request.startswith(b"GET") and body[-5:] != b"0\r\n\r\n":
            body += _read(origin)
        client.sendall(head + body)
    elif fault in ("cut", "stall", "damage"):
        while len(body) < int(length[1]):
            body += _read(origin)
        client.sendall(head + (bytes(len(body)) if fault == "damage" else body[: len(body) // 2]))
        if fault == "stall":
            client.recv(1)
        if fault != "damage":
            raise ConnectionError
    else:
        client.sendall(head + body)
        pipe.move(origin, client, int(length[1]) - len(body))


def _read_head(connection):
    """A message's head, and what came along of its body."""
    data = b""
    while (end := data.find(b"\r\n\r\n")) < 0:
        data += _read(connection, 4096)
    return data[: end + 4], data[end + 4 :]


def _read(connection, most=_CHUNK):
    if not (data := connection.recv(most)):
        raise ConnectionError
    return data


def _main():
    server, listener = (
        _Server(int(sys.argv[1])),
        socket.create_server(("127.0.0.1", 0), backlog=1024),
    )
    threading.Thread(target=server.accept, args=(listener,), daemon=True).start()
    result = listener.getsockname()[1]
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            pickle.dump(result, sys.stdout.buffer)
            sys.stdout.flush()
            name, *arguments = pickle.load(sys.stdin.buffer)
            result = getattr(server, name)(*arguments)


if __name__ == "__main__":
    _main()
