import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve

from feedline.models.smooth_fill import smooth_fill


def solved(values, hole):
    """Laplace's equation on the grid's graph, by a direct solver."""

    def path(n):
        return sparse.csgraph.laplacian(sparse.diags([1.0, 1.0], [-1, 1], (n, n)))

    graph, inside = sparse.kronsum(*map(path, hole.shape[::-1]), "csr"), hole.ravel()
    result = values.astype(float)
    result[hole] = spsolve(graph[inside][:, inside], -graph[inside][:, ~inside] @ values[~hole])
    return result


@pytest.mark.parametrize(("size", "centre"), [((240, 432), 0.5), ((61, 45), 0.5), ((61, 45), 0.1)])
def test_the_fill_solves_laplaces_equation(size, centre):
    y, x = np.mgrid[: size[0], : size[1]] / np.reshape(size, (2, 1, 1))
    values = (5 * np.sin(7 * x) * np.cos(4 * y) + 3 * (x > 0.6)).astype(np.float32)
    hole = (x - centre) ** 2 + (y - centre) ** 2 < 0.3**2
    spoilt = torch.from_numpy(np.where(hole, np.nan, values))
    filled = smooth_fill(spoilt[None, None], torch.from_numpy(hole)[None, None])[0, 0].numpy()
    assert np.array_equal(filled[~hole], values[~hole])
    assert np.abs(filled - solved(values, hole)).max() < 0.01


def test_frames_that_are_all_hole_or_have_none():
    values = torch.rand(2, 2, 9, 1)
    holes = torch.tensor([True, False]).view(2, 1, 1, 1).expand(2, 1, 9, 1)
    assert torch.equal(smooth_fill(values, holes), values * ~holes)
