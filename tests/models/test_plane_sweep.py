import torch
from torch.nn import functional

from feedline.models.plane_sweep import PlaneSweep


def test_rays_beyond_an_input_get_its_border_without_the_padding_that_mps_lacks(monkeypatch):
    torch.manual_seed(0)
    height, width, sample = 5, 7, functional.grid_sample
    images, rays = torch.rand(1, 1, 3, height, width), torch.ones(1, 2, 6, height, width)
    grid = torch.randn(1, height, width, 2)
    assert (grid.abs() > 1).any()
    rays[:, 1, 3:5] = grid.movedim(-1, 1)
    intrinsics = torch.tensor([width / 2, height / 2] * 2).expand(1, 2, 4)
    c2w = torch.eye(4).expand(1, 2, 4, 4)  # all planes then show the same
    expected = sample(images[0], grid, padding_mode="border", align_corners=False)

    def with_zeros(images, grid, align_corners):
        return sample(images, grid, align_corners=align_corners)

    monkeypatch.setattr(functional, "grid_sample", with_zeros)
    torch.testing.assert_close(PlaneSweep()(images, rays, c2w, intrinsics)[0], expected)
