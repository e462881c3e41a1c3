import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from feedline.tasks.common.picture_scores import Scored, picture_scores, psnr, ssim
from tests.media.video_files import moving_frames


@pytest.mark.parametrize(("contrast", "noise"), [(1, 2), (1, 40), (0.01, 1)])
def test_psnr_and_ssim_are_scikit_images(contrast, noise):
    truth = (255 - contrast * moving_frames(2, 37, 50)).astype(np.uint8)
    guess = np.random.default_rng(0).normal(truth, noise).clip(0, 255).astype(np.uint8)
    tensors = [torch.from_numpy(each).movedim(-1, 1) for each in (guess, truth)]
    with torch.autocast("cpu"):
        ours = psnr(*tensors), ssim(*tensors)
    for at, pair in enumerate(zip(truth, guess, strict=True)):
        similarity = structural_similarity(
            *pair, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        )
        assert ours[0][at] == pytest.approx(peak_signal_noise_ratio(*pair), abs=1e-4)
        assert ours[1][at] == pytest.approx(similarity, abs=2e-4)


def test_a_perfect_frame_has_finite_scores_at_any_size():
    frame = torch.randint(256, (3, 4, 30), dtype=torch.uint8)
    assert psnr(frame, frame) == 100
    assert ssim(frame, frame) == pytest.approx(1)


def test_means_are_per_record_first_and_leave_out_incomplete_ones():
    figures, details = picture_scores(
        [
            [Scored("long", 3, [10, 10], [0, 0], {"loss": (1, 2)})],
            [Scored("bad", 2, [99], [1], {"loss": (99, 1)})],
            [Scored("short", 1, [30], [1], {"loss": (2, 1)})],
            [Scored("long", 3, [40], [0.75], {"loss": (5, 1)})],
        ]
    )
    assert figures == {"loss": 2, "psnr": 25, "ssim": 0.625, "samples": 2}
    assert details["records"] == {
        "long": {"psnr": 20, "ssim": 0.25},
        "short": {"psnr": 30, "ssim": 1},
    }
