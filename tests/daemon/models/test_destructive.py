import pytest

from repomaster.daemon.models.destructive import destructive_warning


@pytest.mark.parametrize(
    "command",
    [
        "git reset --hard HEAD~1",
        "git reset HEAD~1 --hard",
        "git -C repo checkout -- .",
        "git checkout .",
        "git restore app.py",
        "git restore --staged --worktree app.py",
        "git clean -xfd",
        "git push origin main --force",
        "git branch -D old",
        "git stash clear",
        "sudo rm -Rf build",
        "rm *.log",
        "find . -name '*.tmp' -delete",
        "ls | xargs -0 rm",
        "rsync -a --delete a/ b/",
        "dd if=a.iso of=/dev/sdb",
        "mkfs.ext4 /dev/sdb1",
        "chmod -R 777 /srv",
        "drop table users;",
        "DELETE FROM users;",
        "docker system prune -a",
    ],
)
@pytest.mark.parametrize("answer", ["Run:\n```bash\n{}\n```\nThat is all.", "Use `{}` for that."])
def test_a_destructive_command_is_named(answer, command):
    warning = destructive_warning(answer.format(command))
    assert warning.isprintable()
    assert warning.split("`")[1] in command


@pytest.mark.parametrize(
    "answer",
    [
        "git reset --soft HEAD~1",
        "git revert HEAD; git push origin feature-f",
        "git checkout -b fix && git checkout --track origin/x && git checkout ./-",
        "git restore --staged app.py",
        "git rm -r --cached build",
        "git clean -n",
        "git branch -d merged",
        "docker run --rm -it alpine",
        "Confirm -f in the form, then perform -r.",
        "dd if=/dev/zero of=/dev/null",
        "DELETE FROM users WHERE id = 3;",
    ],
)
def test_a_harmless_answer_gets_no_warning(answer):
    assert destructive_warning(answer) == ""


def test_the_first_command_is_the_one_named():
    assert "`rm -rf` deletes files" in destructive_warning("rm -rf x\ngit reset --hard")


def test_an_answer_that_repeats_itself_is_checked_to_its_end_without_hanging():
    assert "rm -rf" in destructive_warning("git -c " * 50_000 + "\nrm -rf build")
