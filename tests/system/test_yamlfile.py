import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from feedline.system.yamlfile import dump_yaml, parse_yaml, read_yaml

WORDS = st.sampled_from(["no", "1e3", "007", "~", "1_0", "2024-01-01", "1:30", "<<", ".5", "+1"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text() | WORDS
VALUES = st.recursive(
    SCALARS, lambda each: st.lists(each) | st.dictionaries(st.text() | WORDS, each), max_leaves=6
)


def test_numbers_are_numbers_and_names_stay_names():
    text = "[1e-3, 5E+2, -2, .5, no, on, 007, 2024-01-01, 1:30, True, ~]"
    expected = [0.001, 500.0, -2, 0.5, "no", "on", "007", "2024-01-01", "1:30", True, None]
    assert parse_yaml(text, "x") == expected


def test_anchors_and_merges_work():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "x")["b"] == {"x": 1, "y": 3}


@given(VALUES, st.booleans())
def test_what_is_dumped_reads_back(value, one_line):
    assert parse_yaml(dump_yaml(value, one_line=one_line), "x") == value


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", 'line 3: the key "a" is given twice'),
        ("a:\n\tb: 1", r"line 2: found character '\\t'"),
        ("a: 1\n  b: 2", "line 2: mapping values are not allowed"),
        ("a: 1\nb:2\nc: 3", "could not find expected ':' .*from line 2"),
        ("a: {b:0.1}", 'line 1: "b:0.1" needs a space after its colon'),
        ("a: [1, 2\nb: 3", "expected ',' or ']'.*from line 1"),
        ("a: 'x\nb: 3", "quoted scalar, from line 1"),
        ('a: "C:\\Users"', "line 1: expected escape sequence"),
        ("```yaml\na: 1", "line 1: found character '`'"),
        ("a: 1\nb:\xa02", "line 2: there is a no-break space"),
        ("a:\n\xa0\xa0b: 2", "line 2: there is a no-break space"),
        ("a: 1\n---\nb: 1", "line 2: but found another document"),
        ("a: !!python/object/apply:os.getcwd []", "line 1: could not determine a constructor"),
        ("a: !!int x", "invalid literal"),
        ("a: é".encode("cp1252"), "not plain UTF-8 text"),
        ("a: &a [*a]", "contains itself"),
        pytest.param("[" * 600, "nested too deeply", id="nesting"),
        pytest.param(LAUGHS, "aliases expand", id="aliases"),
        pytest.param("#" * 1_000_001, "over 1 MB", id="size"),
    ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, content, message):
    file = tmp_path / "x.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(FeedlineError, match=rf"x\.yaml.*{message}"):
        read_yaml(file)
