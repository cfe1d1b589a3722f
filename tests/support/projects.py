"""Small git repositories for the agents to work on."""

import subprocess

from support.environment import clean_environment, need

CALCULATOR = {
    "README.md": "# calc\nRun `python total.py INPUT OUTPUT` to add up a file of numbers.\n",
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return add(a, a)\n",
    "test_calc.py": "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n",
    "total.py": "import sys\n\nopen(sys.argv[2], 'w').write(str(sum(map(int, open(sys.argv[1])))))\n",
}


def git(folder, *arguments):
    command = [
        need("git"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        *map(str, arguments),
    ]
    env = clean_environment(folder)
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


def make_repository(folder, files=CALCULATOR):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "first")
    return folder


def publish(source, folder, name):
    """A bare copy that a static web server can serve for cloning."""
    folder.mkdir(exist_ok=True)
    git(folder, "clone", "--bare", source, name)
    git(folder / name, "update-server-info")
