"""A small baseline for view synthesis."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class PlaneSweep(nn.Module):
    """Looks up each target ray in the inputs at several depths, and learns which depth to trust.

    The `planes` lie evenly in inverse depth, from infinity to `nearest` times the distance from
    the target to its furthest input, so the scene's scale does not matter.
    """

    mean, std = 0.0, 1.0  # so its inputs are in the range of its outputs

    def __init__(self, planes: int = 16, nearest: float = 2.0, width: int = 32) -> None:
        super().__init__()
        self.planes, self.nearest = planes, nearest
        self.judge = nn.Sequential(
            nn.Conv2d(planes, width, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(width, width, 3, padding=2, dilation=2),
            nn.SiLU(),
            nn.Conv2d(width, width, 3, padding=4, dilation=4),
            nn.SiLU(),
            nn.Conv2d(width, planes, 3, padding=1),
        )

    def forward(
        self, images: Tensor, rays: Tensor, c2w: Tensor, intrinsics: Tensor, **extras: Tensor
    ) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            colours, weights = self._sweep(images, rays, c2w, intrinsics)
        blend = (colours * weights).sum(1)  # [B, 3, targets, planes, H, W]
        disagreement = (colours - blend[:, None]).abs().mean((1, 2)).flatten(0, 1)
        cost = functional.avg_pool2d(disagreement, 2, ceil_mode=True)
        usual = cost.mean(1, keepdim=True)
        scores = self.judge(2 * (usual - cost) / (usual + 0.01))
        scores = functional.interpolate(scores.float(), images.shape[-2:], mode="bilinear")
        trust = scores.softmax(1).unflatten(0, (len(images), -1))
        return (blend * trust[:, None]).sum(3).transpose(1, 2)

    def _sweep(
        self, images: Tensor, rays: Tensor, c2w: Tensor, intrinsics: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Colours [B, inputs, 3, targets, planes, H, W], and each input's weight in their blend."""
        batch, inputs, _, height, width = images.shape
        rotations, origins = c2w[:, :inputs, :3, :3], c2w[:, :, :3, 3]
        offsets = origins[:, None, inputs:] - origins[:, :inputs, None]  # [B, inputs, targets, 3]
        distances = offsets.norm(dim=-1, keepdim=True) + 1e-9
        offsets = offsets / distances.amax(1, keepdim=True) @ rotations
        directions = torch.einsum("btchw,bicd->bithwd", rays[:, inputs:, 3:], rotations)
        nearness = torch.linspace(0, 1 / self.nearest, self.planes, device=images.device)
        steps = nearness[:, None, None, None] * offsets[:, :, :, None, None, None]
        points = directions[:, :, :, None] + steps  # [B, inputs, targets, planes, H, W, 3]
        focal, centre = intrinsics[:, :inputs, None, None, None, None].split(2, -1)
        pixels = points[..., :2] / points[..., 2:].clamp(min=1e-3) * focal + centre
        x, y = 2 * pixels[..., 0] / width - 1, 2 * pixels[..., 1] / height - 1
        # Stopping at the outermost pixels' centres is border padding, which MPS lacks.
        inside = [at.clamp(1 / side - 1, 1 - 1 / side) for at, side in ((x, width), (y, height))]
        grid = torch.stack(inside, -1).view(batch * inputs, -1, width, 2)
        colours = functional.grid_sample(images.flatten(0, 1), grid, align_corners=False)
        in_sight = (x.abs() < 1) & (y.abs() < 1)
        closeness = distances.amin(1, keepdim=True) / distances
        weights = ((in_sight + 1e-3) * closeness[..., None, None])[:, :, None]
        return colours.view(batch, inputs, 3, *x.shape[2:]), weights / weights.sum(1, keepdim=True)
