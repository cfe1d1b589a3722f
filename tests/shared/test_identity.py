import os
import re
import subprocess
import sys

import pytest

from support.environment import clean_environment, need

PRINT_ID = "from repomaster import get_user_id_for_cli as get; print(get())"


class Machine:
    def __init__(self, root):
        (root / "tmp").mkdir()
        self.temp, self.copy = root / "tmp/repomaster_cli_user_id", root / "home/data/user_id"
        self.env = clean_environment(root, TMPDIR=str(root / "tmp"), REPOMASTER_HOME=str(root / "home"))

    def user_id(self):
        return subprocess.check_output([sys.executable, "-c", PRINT_ID], env=self.env, text=True).strip()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_new_id_survives_a_reboot(machine):
    first = machine.user_id()
    assert re.fullmatch("[0-9a-f]{8}", first)
    assert machine.temp.read_text() == first
    machine.temp.unlink()
    assert machine.user_id() == first == machine.temp.read_text()


@pytest.mark.parametrize("saved", [b"a1b2c3d4", b"\xef\xbb\xbfa1b2c3d4\r\n"])
def test_the_temp_file_decides(machine, saved):
    machine.user_id()
    machine.temp.write_bytes(saved)
    assert machine.user_id() == "a1b2c3d4" == machine.copy.read_text()


@pytest.mark.parametrize("saved", ["", "../../x", "x" * 500])
def test_an_invalid_temp_file_is_repaired(machine, saved):
    first = machine.user_id()
    machine.temp.write_text(saved)
    assert machine.user_id() == first == machine.temp.read_text()


def test_a_symlink_is_neither_trusted_nor_written_through(machine, tmp_path):
    (tmp_path / "target").write_text("planted")
    machine.temp.symlink_to(tmp_path / "target")
    assert machine.user_id() == machine.user_id() != "planted"
    assert (tmp_path / "target").read_text() == "planted"


def test_another_users_file_is_not_trusted(machine):
    if os.getuid():
        pytest.skip("only root can give a file away")
    machine.temp.write_text("planted")
    os.chown(machine.temp, 12345, 12345)
    assert machine.user_id() == machine.user_id() != "planted"
    assert machine.temp.read_text() == "planted"


def test_first_commands_at_the_same_moment_agree(machine):
    processes = [
        subprocess.Popen([sys.executable, "-c", PRINT_ID], env=machine.env, stdout=subprocess.PIPE)
        for _ in range(8)
    ]
    assert len({process.communicate()[0] for process in processes}) == 1


def test_with_neither_place_the_commands_of_one_shell_share_its_pid(machine, tmp_path):
    machine.temp.mkdir()
    (tmp_path / "home").write_text("not a folder")
    script = 'echo $$; "$0" -c "$1"; "$0" -c "$1" | cat; echo $(true; "$0" -c "$1"; true)'
    shell = [need("bash"), "-c", script, sys.executable, PRINT_ID]
    pid, *ids = subprocess.check_output(shell, env=machine.env, text=True).split()
    assert ids == [f"cli_user_{pid}"] * 3
