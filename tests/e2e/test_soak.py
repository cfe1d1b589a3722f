import subprocess
import sys
from pathlib import Path


def test_no_acknowledged_message_is_lost_to_kills_of_writers_or_of_the_daemon():
    soak = Path(__file__).parents[1] / "benchmarks/soak.py"
    report = subprocess.check_output([sys.executable, soak, "--kills", "20", "--turns", "0"], text=True)
    assert report.count(" 0 lost") == 2


def test_a_killed_task_resumes_without_losing_a_step_or_running_one_twice():
    soak = Path(__file__).parents[1] / "benchmarks/resume.py"
    report = subprocess.check_output([sys.executable, soak, "--kills", "9"], text=True).splitlines()
    assert {"kills: 9", "ran twice: 0", "lost: 0", "misreported: 0"} <= set(report)
