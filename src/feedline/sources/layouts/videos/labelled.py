"""What the layouts share whose videos have one class each."""

from feedline.sources.indexing.packed import LabelLayout
from feedline.sources.layouts.videos.record import VideoRecord, video_at


class LabelledVideos(LabelLayout):
    kind = "video_labels"  # type: ignore[assignment]

    def __getitem__(self, index: int) -> VideoRecord:  # type: ignore[override]
        return video_at(self.ids[index], self.file(index), int(self.labels[index]))
