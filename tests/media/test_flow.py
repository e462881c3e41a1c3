import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import BadRecordError
from feedline.media.flow import read_flow
from tests.media.video_files import write_flo


def test_it_reads_what_opencv_writes(tmp_path):
    flow = np.random.default_rng(0).normal(size=(3, 5, 2)).astype(np.float32)
    cv2.writeOpticalFlow(str(tmp_path / "a.flo"), flow)
    assert np.array_equal(read_flow(str(tmp_path / "a.flo")), flow)


def test_unknown_vectors_are_zero(tmp_path):
    file = write_flo(tmp_path / "a.flo", np.array([[[1, 2], [1e10, 3], [4, -1e10], [np.nan, 5]]]))
    assert read_flow(str(file)).tolist() == [[[1, 2], [0, 0], [0, 0], [0, 0]]]


def test_a_file_cut_short_is_a_bad_record(tmp_path):
    file = write_flo(tmp_path / "a.flo", np.ones((3, 5, 2)))
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(BadRecordError, match="5 × 3"):
        read_flow(str(file))


SIDE = st.integers(-2, 2) | st.just(2**31 - 1)
HEADER = st.builds(lambda w, h: struct.pack("<fii", 202021.25, w, h), SIDE, SIDE)


@given(HEADER | st.binary(), st.binary() | st.binary(min_size=16, max_size=16))
def test_any_bytes_give_finite_flow_or_a_bad_record(tmp_path, header, body):
    (tmp_path / "a.flo").write_bytes(header + body)
    try:
        flow = read_flow(str(tmp_path / "a.flo"))
    except BadRecordError:
        return
    assert flow.shape[2] == 2
    assert np.isfinite(flow).all()
