import subprocess
import sys
from pathlib import Path


def test_no_acknowledged_message_is_lost_to_kills_of_writers_or_of_the_daemon():
    soak = Path(__file__).parents[1] / "benchmarks/soak.py"
    report = subprocess.check_output([sys.executable, soak, "--kills", "20", "--turns", "0"], text=True)
    assert report.count(" 0 lost") == 2
