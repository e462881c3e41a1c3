from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from feedline.transforms.mixing import Blend
from tests.loader.tiny_plans import loader_of
from tests.transforms.canvas import photo, plain, views

PRIMARIES = 255 * np.eye(3, dtype=np.uint8)


class Primaries:
    """Each class is one pure channel, so a picture's mean colour is its true target."""

    classes = ("red", "green", "blue")

    def __len__(self):
        return 9

    def __getitem__(self, index):
        return plain(PRIMARIES[index % 3], 10 + index, 30 - index), index % 3


@pytest.mark.parametrize(
    "transforms",
    [
        [{"mixup": {"alpha": 1}}],
        ["cutmix"],
        ["random_resized_crop", {"cutmix": {"p": 0.5}}, "flip"],
        ["cutmix", {"mixup": {"alpha": 1}}],
        [{"mixup": {"alpha": 1}}, "cutmix"],
    ],
)
def test_targets_are_the_classes_shares_of_the_pixels(transforms):
    stage = {"epochs": 1, "size": [12, 16], "transforms": transforms}
    batch = loader_of({"dataset": f"{__name__}:Primaries"}, stage, batch_size=36).batch(0)
    assert batch.targets.numpy().dtype == np.float32
    assert batch.images.numpy().mean((2, 3)) / 255 == pytest.approx(
        batch.targets.numpy(), abs=0.005
    )
    assert (batch.targets.max(1).values < 0.9).sum() > 4
    assert batch.labels.bincount().tolist() == [12, 12, 12]  # partners do not count as served


def test_lambda_follows_the_beta_distribution():
    drawn = views(plain(0), [{"mixup": {"alpha": 0.4}}], count=400, partners=[plain(1)])
    kept = [dict(view.targets["label"].shares)[0] for view in drawn]
    assert stats.kstest(kept, "beta", (0.4, 0.4)).pvalue > 1e-3


def test_the_partner_goes_through_the_transforms_listed_before():
    partner = photo(40, 40)
    transforms = [{"flip": {"p": 1}}, {"mixup": {"alpha": 5}}]
    (view,) = views(plain(0), transforms, partners=[partner])
    share = dict(view.targets["label"].shares)[1]
    assert view.render() == pytest.approx(share * partner[:, ::-1], abs=0.51)


def test_an_even_blend_rounds_halves_to_the_even_level():
    one, other = np.repeat(np.mgrid[:256, :256][..., None], 3, axis=3).astype(np.uint8)
    out = one.copy()
    Blend(SimpleNamespace(render=lambda layer: other), 0.5).apply(out, "images")
    assert np.array_equal(out, np.rint(one / 2 + other / 2))
