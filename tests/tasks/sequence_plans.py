"""Small plans over videos and scenes, and the files that go with a video."""

import numpy as np

import feedline as fl
from tests.media.video_files import moving_frames, write_flo, write_frames


def loader_of(task, train, transforms=None, size=(48, 64), batch_size=4, split="train", **keys):
    """For validation, each source has a record held out unless `val` is given."""
    stage = {"steps": 1000, "size": size, "transforms": transforms, "flags": keys.pop("flags", {})}
    sources = train if isinstance(train, list) else [train]
    plan = fl.Plan(task=task, train=sources, stages=[stage], batch_size=batch_size, **keys)
    return fl.Loader(plan, split=split, workers=0, cache=0)


def pictures(images):
    """[..., H, W, C], of a batch's [..., C, H, W]."""
    return np.ascontiguousarray(images.movedim(-3, -1).numpy())


def write_videos(root, *lengths):
    """Folders of frames called 0, 1 and so on, in which everything moves two pixels to the left."""
    for number, length in enumerate(lengths):
        write_frames(root / str(number), moving_frames(length, seed=number))
    return root


def write_flow(root, video, forward, backward):
    for direction, fields in (("forward", forward), ("backward", backward)):
        for at, field in enumerate(fields):
            write_flo(root / video / f"{direction}_flo" / f"{at:05d}.flo", field)
    return root
