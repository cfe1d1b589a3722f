import pytest

from repomaster.shared.transfer.faults import Fault
from repomaster.shared.transfer.times import iso_time


@pytest.mark.parametrize(
    "spelling",
    [
        1740839400,
        1740839400.0,
        "1740839400",
        1740839400000,
        1740839400000000000,
        "2025-03-01 14:30:00+00:00",
        " 2025-03-01t14:30:00z ",
        "20250301T143000Z",
        "2025/03/01 14:30 UTC",
        "Sat, 01 Mar 2025 14:30:00 GMT",
        "March 1, 2025 2:30 PM +0000",
    ],
)
def test_every_spelling_of_a_moment_gives_the_same_time(spelling):
    assert iso_time(spelling) == "2025-03-01T14:30:00+00:00"


@pytest.mark.parametrize(
    ("spelling", "time"),
    [
        ("25/03/2025 14:30", "2025-03-25T14:30:00"),
        ("03/25/2025", "2025-03-25T00:00:00"),
        ("03.03.2025", "2025-03-03T00:00:00"),
        ("2025-03-01", "2025-03-01T00:00:00"),
        ("20250301", "2025-03-01T00:00:00"),
        ("20250301143000", "2025-03-01T14:30:00"),
        ("2025-03-01 14:30 GMT+2", "2025-03-01T14:30:00+02:00"),
        ("Sat Mar 01 2025 14:30:00 GMT+0100 (Central European Standard Time)", "2025-03-01T14:30:00+01:00"),
        (None, ""),
        (" ", ""),
    ],
)
def test_a_time_with_one_reading_is_accepted(spelling, time):
    assert iso_time(spelling) == time


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("01/02/2025", r"ambiguous \(2025-01-02 or 2025-02-01\)"),
        ("2025-03-01 14:30 IST", "time zone"),
        ("14:30", "lacks a year"),
        ("March 2025", "lacks a year, a month or a day"),
        ("2025-02-30T10:00:00Z", "not a time"),
        ("yesterday", "not a time"),
        (45717.6, "not a time"),
        (True, "not a time"),
        (float("inf"), "not a time"),
    ],
)
def test_any_other_is_refused_with_its_cause(spelling, cause):
    with pytest.raises(Fault, match=cause):
        iso_time(spelling)
