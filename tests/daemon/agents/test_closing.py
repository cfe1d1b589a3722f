import pytest

from repomaster.daemon.agents.closing import cited_numbers


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [
        ("Yes [1], and so [2][3].", [1, 2, 3]),
        ("Both [1, 4] agree[5].", [1, 4, 5]),
        ("它们会牵手[2]。", [2]),
        ("Use `x [7]`, argv[1] here, in [2024], or\n```\ny = [3]\n```", []),
    ],
)
def test_citations_are_told_from_code(answer, numbers):
    assert cited_numbers(answer) == numbers
