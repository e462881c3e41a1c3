"""Who is at the other end of a Unix socket."""

import os
import socket
import struct
import sys


def is_same_user(peer: socket.socket) -> bool:
    """Anyone can reach an abstract socket. Outside Linux, a socket lies in a private folder."""
    if sys.platform != "linux":
        return True
    _, user, _ = struct.unpack("3I", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.geteuid()
