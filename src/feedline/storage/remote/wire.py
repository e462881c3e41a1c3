"""Messages between a process and its request process: a pickled value, then raw bytes."""

import pickle
import socket
import struct
from typing import Any

_SIZES = struct.Struct("QQ")
_FIRST = 512  # bytes that every message has, so that one call takes the sizes and a usual value


def send(connection: socket.socket, value: object, body: Any = b"") -> None:
    pickled = pickle.dumps(value)
    head = (_SIZES.pack(len(pickled), len(body)) + pickled).ljust(_FIRST)
    sent = connection.sendmsg([head, body])
    if sent < len(head):
        connection.sendall(head[sent:])
    if sent < len(head) + len(body):
        connection.sendall(memoryview(body)[max(0, sent - len(head)) :])


def receive(connection: socket.socket) -> tuple[Any, bytes]:
    head = _exactly(connection, _FIRST)
    value_size, body_size = _SIZES.unpack_from(head)
    head += _exactly(connection, _SIZES.size + value_size - _FIRST)
    return pickle.loads(head[_SIZES.size :]), _exactly(connection, body_size)


def _exactly(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data), socket.MSG_WAITALL)):
            raise ConnectionResetError
        data += more
    return data
