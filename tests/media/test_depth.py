import contextlib
import struct
import zipfile

import numpy as np
import pytest

from feedline.errors import BadRecordError
from feedline.media.depth import read_depth

OpenEXR = pytest.importorskip("OpenEXR")


@pytest.fixture
def exr(tmp_path):
    OpenEXR.File({}, {"Z": np.ones((8, 8), np.float32)}).write(str(tmp_path / "a.exr"))
    return bytearray((tmp_path / "a.exr").read_bytes())


def zipped(file, data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("00000.exr", bytes(data))
    return file


def test_a_depth_map_that_claims_a_huge_size_is_refused_from_its_header(tmp_path, exr):
    struct.pack_into("<ii", exr, exr.index(b"dataWindow") + 29, 12_999, 12_999)
    with pytest.raises(BadRecordError, match="claims 13000 × 13000"):
        read_depth(str(zipped(tmp_path / "a.zip", exr)), 0)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2])
def test_damage_to_the_zip_is_never_blamed_on_the_disk(tmp_path, exr, compression):
    file = zipped(tmp_path / "a.zip", exr, compression)
    data, read = file.read_bytes(), 0
    for at in range(len(data)):
        file.write_bytes(data[:at] + bytes([data[at] ^ 0x7F]) + data[at + 1 :])
        with contextlib.suppress(BadRecordError):
            assert (read_depth(str(file), 0) == 1).all()
            read += 1
    assert 0 < read < len(data) / 2
