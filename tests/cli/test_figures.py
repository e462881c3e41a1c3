from feedline.cli.figures import figures_text


def test_sources_are_columns_and_a_few_classes_are_rows():
    figures = {"ap": 0.5, "ap/samples": 0.25, "samples": 1200, "skipped": 1}
    figures |= {"day/ap": 0.75, "day/ap/samples": 0.25, "day/samples": 1000}
    figures |= {"night/ap": 0.125, "night/samples": 200}
    assert figures_text(figures).splitlines() == [
        "               all     day   night",
        "ap          0.5000  0.7500  0.1250",
        "samples      1,200   1,000     200",
        "skipped          1",
        "ap/samples  0.2500  0.2500",
    ]


def test_many_classes_are_left_to_json():
    figures = {"ap": 0.5, **{f"ap/class {number}": 0.5 for number in range(80)}, "samples": 7}
    assert figures_text(figures).splitlines() == [
        "ap       0.5000",
        "samples       7",
        "`feedline eval --json` gives 80 more, such as ap/class 0.",
    ]
