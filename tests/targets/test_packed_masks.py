import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco

from feedline.media.object_masks import Cutouts
from feedline.media.outline import decoded, encoded
from feedline.targets.packed_masks import PackedMasks

MASKS = arrays(bool, st.tuples(st.integers(0, 4), st.integers(1, 11), st.integers(1, 11)))


def packed(masks):
    return PackedMasks.of(filter(None, Cutouts.of(masks).cutouts), masks.shape[1:])


@given(MASKS)
def test_packed_masks_expand_to_what_they_were(masks):
    expected = masks[masks.any((1, 2))]
    assert np.array_equal(packed(masks).expanded(), expected)
    assert np.array_equal(packed(masks).expanded_by_torch(), expected)


@pytest.mark.gpu
def test_masks_expand_on_the_device_that_they_were_sent_to():
    masks = np.random.default_rng(0).random((3, 9, 13)) < 0.3
    there = packed(masks)._replace(bits=packed(masks).bits.cuda()).expanded()
    assert there.is_cuda
    assert np.array_equal(there.cpu(), masks)


@given(MASKS)
def test_run_length_codes_are_those_of_pycocotools(masks):
    for mask in masks:
        code = encoded(mask)
        assert code["counts"] == coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        assert np.array_equal(decoded(code), mask)
