import cv2
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from tests.sources.still_files import voc_xml, write
from tests.tasks.box_files import plan_of

SIZE = 320


def tile_psnr(photo, root, scale, degrees):
    """Of the tiles in a mosaic of one photo, whose one box is a mark that says where each lies."""
    upright = Image.open(photo).convert("RGB")
    width, height = upright.size
    mark = ("mark", width // 2 - 19, height // 2 - 19, width // 2 + 20, height // 2 + 20)
    write(root, {"a.jpg": photo.read_bytes(), "a.xml": voc_xml(mark, size=upright.size)})
    affine = {"scale": scale, "degrees": [degrees] * 2, "shear": 0, "translate": 0}
    plan = plan_of(root, ["mosaic", {"affine": affine}], SIZE, batch_size=2)
    with fl.Loader(plan, workers=0, cache=0) as loader:
        batch = loader.batch(0)
    zoom, half = scale * SIZE / max(width, height), 20
    back = cv2.getRotationMatrix2D((0, 0), -degrees, 1 / zoom)[:, :2]
    for image, boxes in zip(batch.images, batch.boxes, strict=True):
        for box in boxes.numpy():
            centre = (box[:2] + box[2:]) / 2
            x, y = corner = np.rint(centre).astype(int) - half
            if corner.min() < 0 or corner.max() > SIZE - 2 * half:
                continue
            # Pillow turns the photo at its full size, and then reduces it with its bilinear filter.
            margin, fine = 4, 4
            start = back @ (corner - margin - centre) + (width // 2, height // 2)
            matrix = np.c_[back / fine, start].ravel().tolist()
            side = 2 * (half + margin)
            turned = upright.transform((side * fine,) * 2, Image.AFFINE, matrix, Image.BICUBIC)
            expected = np.asarray(turned.resize((side, side), Image.BILINEAR))
            ours = image.permute(1, 2, 0).numpy()[y : y + 2 * half, x : x + 2 * half]
            yield cv2.PSNR(ours.copy(), expected[margin:-margin, margin:-margin].copy())


@pytest.mark.parametrize(("scale", "degrees"), [(0.5, 0), (0.5, 8), (0.7, -5), (0.9, 10)])
def test_tiles_are_antialiased_as_by_pillow(real_data, tmp_path, scale, degrees):
    photos = sorted((real_data / "coco").rglob("*.jpg"))[:7]
    tiles = [
        psnr for photo in photos for psnr in tile_psnr(photo, tmp_path / photo.stem, scale, degrees)
    ]
    assert len(tiles) >= 10
    assert np.median(tiles) >= 35
