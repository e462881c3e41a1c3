"""Memory that ends at a forbidden page.

ASan sees only what instrumented code touches, and libjpeg-turbo is not instrumented. The
processor stops any code at such a page.
"""

import ctypes
import mmap
from math import prod

import numpy as np

PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def guarded(shape, at_end=True):
    """A uint8 array whose last byte, or else whose first, is next to a forbidden page."""
    size = prod(shape)
    room = -(-size // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    for page in (0, PAGE + room):
        assert _mprotect(memory.ctypes.data + page, PAGE, 0) == 0
    first = PAGE + (room - size if at_end else 0)
    return memory[first : first + size].reshape(shape)


def guarded_copy(array, at_end=True):
    copy = guarded(array.shape, at_end)
    copy[...] = array
    return copy
