"""Encoded bytes of remote and unpacked data, on a local disk."""


class DiskCache:
    """`bound` is in bytes: 0 for no cache, None for the default. Making one touches no file."""

    def __init__(self, bound: int | None = None) -> None:
        self.is_on = bound != 0

    def get(self, dataset: str, key: int, origin: object = None) -> bytes | None:
        return None

    def put(self, dataset: str, key: int, data: bytes, origin: object = None) -> bool:
        """Whether it is kept."""
        return False

    def drop(self, dataset: str, key: int, origin: object = None) -> None:
        pass

    def can_fit(self, size: int) -> bool:
        return False
