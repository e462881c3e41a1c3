"""What can be wrong with an archive of any kind."""

import mimetypes

from feedline.errors import FeedlineError

LARGEST = 4 << 30  # bytes of an image, or of anything else that is unpacked into memory


def damaged(address: str, cause: object = "it ends too early") -> FeedlineError:
    return FeedlineError(f"{address} is cut short or damaged ({cause}); copy or download it again.")


def too_large(address: str, size: int) -> FeedlineError:
    return FeedlineError(
        f"{address} claims to unpack to {size / 1e9:,.1f} GB, which is too much to read at once. "
        "The archive is damaged, or this file should be taken out of it."
    )


def check_size(archive: str, name: str, size: int) -> None:
    if size > LARGEST and kind_of(name) == "image":
        raise too_large(f"{archive}/{name}", size)


def kind_of(name: str) -> str:
    """Such as "image" or "video", by the suffix."""
    suffix = name.rpartition(".")[2].lower()
    more = {"webp": "image/", "mkv": "video/", "m4v": "video/"}  # that not every Python knows
    return (more.get(suffix) or mimetypes.guess_type(f"x.{suffix}")[0] or "").partition("/")[0]
