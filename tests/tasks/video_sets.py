"""Videos whose frames tell their class, their video and their number."""

import numpy as np

from tests.media.video_files import write_frames, write_video

CLASSES = ["jump", "run", "sit"]


def marked(label, number, length, size=(24, 32)):
    """Red is 100 times the class, green 20 times the video's number, blue 8 times the frame's."""
    frames = np.empty((length, *size, 3), np.uint8)
    frames[..., 0], frames[..., 1] = 100 * label, 20 * number
    frames[..., 2] = 8 * np.arange(length)[:, None, None]
    return frames


def write_clip(place, frames):
    """Without loss: a video file if `place` ends in .mkv, or else a folder of frames."""
    if place.suffix == ".mkv":
        return write_video(place, frames, "ffv1", pix_fmt="bgr0")
    return write_frames(place, frames)


def write_classes(root, lengths=(20, 3, 11)):
    """In each class, 0.mkv, 1/, 2.mkv and so on. Gives each one's frames by its id."""
    videos = {}
    for label, name in enumerate(CLASSES):
        for number, length in enumerate(lengths):
            id_ = f"{name}/{number}{'' if number % 2 else '.mkv'}"
            videos[id_] = marked(label, number, length)
            write_clip(root / id_, videos[id_])
    return videos
