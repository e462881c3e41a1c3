import pytest

from feedline.sources.files.finder import Finder
from feedline.sources.indexing.index import Watch

NAMES = ["a.jpg", "a.png", "B.JPG", "b.jpg.png", "c", "c.jpg", "e\u0301.jpg", "ß.jpg", "d.txt"]


@pytest.mark.parametrize(
    ("written", "found"),
    [
        ("a.jpg", "a.jpg"),
        ("A.JPG", "a.jpg"),
        ("a", "a.png"),
        ("b", "B.JPG"),
        ("b.jpg", "B.JPG"),
        ("C", "c"),
        ("É", "e\u0301.jpg"),
        ("SS.jpg", "ß.jpg"),
        ("a.gif", None),
        ("d", None),
    ],
)
def test_a_name_is_found_as_written_then_in_any_case_then_as_a_stem(tmp_path, written, found):
    for name in [*NAMES, *(f"{number}.jpg" for number in range(100))]:
        (tmp_path / name).touch()
    assert Finder(Watch()).find(written, [tmp_path]) == (found and str(tmp_path / found))
