"""The keypoints of a plan's sources, and what is worth saying about them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from feedline.errors import FeedlineError, listing
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import UserDataset
from feedline.targets.skeleton import USUAL_SIGMA, Skeleton

MOST_ITEMS = 1000  #: of a dataset that does not name its points, in which to find an object


def skeleton_of(subset: SourceSubset) -> Skeleton:
    """With the plan's `sigmas`. Pictures that are only to be predicted on have no points."""
    source, sigmas = subset.source, subset.sigmas
    if isinstance(source, UserDataset):
        skeleton = _of_dataset(source, subset.name)
    else:
        skeleton = getattr(source, "skeleton", Skeleton())
    if sigmas is None:
        return skeleton
    given = tuple(sigmas) if isinstance(sigmas, Sequence) else (sigmas,) * len(skeleton)
    if len(given) != len(skeleton):
        raise FeedlineError(
            f"{subset.name} has {len(skeleton)} keypoints ({listing(skeleton.names, 8)}), but "
            f"{len(given)} `sigmas`. Give one for each, or one number for all."
        )
    return replace(skeleton, sigmas=given)


def _of_dataset(source: UserDataset, name: str) -> Skeleton:
    dataset = source.dataset
    if (points := getattr(dataset, "keypoint_names", None)) is None:
        records = (source[index] for index in range(min(len(source), MOST_ITEMS)))
        counts = (each.keypoints.shape[1] for each in records if each.keypoints is not None)
        if not (points := next(filter(None, counts), 0)):
            raise FeedlineError(
                f"The first items of {name} have no keypoints. Give the dataset an attribute "
                "`keypoint_names`, with a name for each point."
            )
    flip = getattr(dataset, "flip_idx", None)
    try:
        return Skeleton.of(points, getattr(dataset, "skeleton", ()), flip)
    except (ValueError, TypeError) as error:
        raise FeedlineError(
            f"The `keypoint_names`, `skeleton` or `flip_idx` of {name} cannot be used: {error}."
        ) from None


def remarks(whole: Skeleton, parts: Sequence[tuple[str, Skeleton]]) -> Iterator[str]:
    """On the plan's skeleton, which joins those of the named sources."""
    if not whole:
        return
    some = listing(whole.names, 4)
    if whole.flip is None:
        yield (
            f"Nothing is swapped in a mirror: the keypoints ({some}) have no `flip_idx`, and no "
            "names with left and right. If some have a side, give either, or leave out `flip`."
        )
    if not (whole.sigmas or whole.coco_sigmas):
        yield (
            f"The keypoints ({some}) are not COCO's, so keypoint AP takes a sigma of "
            f"{USUAL_SIGMA} for each. Give the source `sigmas:` to choose."
        )
    elif not (whole.sigmas or whole.named or whole.edges):
        yield (
            "The 17 keypoints have no names, and keypoint AP takes them for COCO's. If they are "
            "others, give the source `sigmas:`."
        )
    for one, other in whole.lookalikes:
        yield f'The keypoints "{one}" and "{other}" are probably one; if so, give them one name.'
    for name, part in dict.fromkeys(parts):
        if len(part) < len(whole):
            lacking = listing(f'"{each}"' for each in whole.names if each not in part.names)
            yield f"Source {name} has no keypoint {lacking}, which counts as not labelled there."
