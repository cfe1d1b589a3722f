import json

import pytest

PLOT = "iVBORw0KGgo" * 150_000


def notebook(**layout):
    outputs = [
        {"data": {"image/png": PLOT, "text/plain": ["<Figure>"]}, "output_type": "display_data"},
        {"name": "stdout", "output_type": "stream", "text": [f"epoch {n}\n" for n in range(900)]},
        {"ename": "KeyError", "evalue": "rainfall", "output_type": "error"},
    ]
    source = ["def smooth_tides(levels):\n", '    return levels["größe"]']
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": "# Harbour\nLevels by month"},
        {"cell_type": "code", "metadata": {}, "outputs": outputs, "source": source},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, **layout)


def test_a_cell_is_found_on_its_own_lines_of_the_file(project):
    text = notebook(indent=1)
    project.write({"tides.ipynb": text.encode()})
    (excerpt,) = project.search("smooth tides größe")[0].passages
    assert excerpt.text == 'def smooth_tides(levels):\n    return levels["größe"]'
    assert "def smooth_tides" in text.split("\n")[excerpt.start - 1]
    assert project.references("smooth_tides") == [("tides.ipynb", excerpt.start, "def smooth_tides(levels):")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ipynb", lambda: notebook()),
        ("A.IPYNB", lambda: "\ufeff" + notebook(indent=2, ensure_ascii=False).replace("\n", "\r\n")),
        ("a.ipynb", lambda: f"<<<<<<< HEAD\n{notebook(indent=1)[:-30]}"),
    ],
    ids=["one line", "saved on Windows", "damaged"],
)
def test_sources_and_short_outputs_are_searched_and_the_rest_is_not(project, name, content):
    project.write({name: content().encode()})
    assert [project.found(word) for word in ("harbour", "größe", "rainfall")] == [[name]] * 3
    assert project.found("epoch iVBORw0KGgo nbformat") == []
