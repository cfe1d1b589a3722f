"""Rules such as `pytest *`, which let a command run without a question."""

import fnmatch
import re
import shlex
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_JOINING = frozenset({"program", "list", "pipeline", "command", "command_name", "redirected_statement"})
_SEPARATORS = frozenset({"&&", "||", ";", "|"})
_WORDS = frozenset({"word", "number", "raw_string", "string", "concatenation"})
# Joining stderr to stdout, or dropping output, writes no file.
_HARMLESS_REDIRECT = re.compile(r"2>&1|1?>&2|[12&]?> ?/dev/null")
# Quotes with nothing to expand in them, and characters that are no syntax.
_PLAIN_WORD = re.compile(r"""(?:'[^']*'|"[^"$`\\!]*"|[\w@%+=:,./*?\[\]~^-])+""")
_EXPANDS = re.compile(r"[*?\[~]")
# For these, "always allow" covers any arguments. Any other command is saved whole.
_CHECKS = """
    pytest,mypy,pyright,ruff,black,flake8,pylint,tox,nox,eslint,prettier,tsc,jest,vitest,rspec,ctest,ls,wc,
    python -m pytest,python -m unittest,python -m mypy,python3 -m pytest,python3 -m unittest,uv run pytest,
    npm test,npm run test,npm run build,npm run lint,pnpm test,yarn test,make test,make check,mvn test,
    cargo test,cargo build,cargo check,cargo clippy,go test,go build,go vet,dotnet test,dotnet build,
    git status,git diff,git log,git show,git blame
"""


def allows(rules: Sequence[str], command: str) -> bool:
    parts = simple_commands(command)
    return bool(parts) and not _uncovered(rules, parts)


def suggest(rules: Sequence[str], command: str) -> str:
    """The one further rule that would allow a command, or nothing."""
    parts = _uncovered(rules, simple_commands(command))
    if not parts:
        return ""
    prefixes = [check.split() for check in _CHECKS.split(",")]
    prefix = next((prefix for prefix in prefixes if parts[0][: len(prefix)] == prefix), None)
    if not prefix and any("*" in word for word in parts[0]):
        return ""  # in a rule, the star would stand for any text
    rule = f"{' '.join(prefix)} *" if prefix else shlex.join(parts[0])
    return "" if _uncovered([rule], parts) or not rule.isprintable() else rule


def simple_commands(command: str) -> list[list[str]]:
    """The words of each command in a list or pipeline. Empty if there is any other syntax at all."""
    source = command.encode()
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    if root.has_error:
        return []
    found: list[list[str]] = []
    position, in_command = 0, False
    for node in _leaves(root):
        gap, text = source[position : node.start_byte], source[node.start_byte : node.end_byte].decode()
        is_name = node.parent is not None and node.parent.type == "command_name"
        position = node.end_byte
        # The grammar skips more than bash does, so check that both split the words in the same places.
        if gap.strip(b" \t\n"):
            return []
        if node.type in _SEPARATORS:
            in_command = False
        elif node.type == "file_redirect":
            if not (in_command and gap and b"\n" not in gap and _HARMLESS_REDIRECT.fullmatch(text)):
                return []
        elif node.type not in _WORDS or not _PLAIN_WORD.fullmatch(text):
            return []
        elif is_name and (not in_command or b"\n" in gap) and not _EXPANDS.search(text) and "=" not in text:
            found.append(shlex.split(text))
            in_command = True
        elif not is_name and in_command and gap and b"\n" not in gap:
            found[-1] += shlex.split(text)
        else:
            return []
    return [] if source[position:].strip(b" \t\n") else found


def _leaves(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type in _JOINING:
            waiting += reversed(node.children)
        else:
            yield node


def _uncovered(rules: Sequence[str], parts: list[list[str]]) -> list[list[str]]:
    return [words for words in parts if not any(_covers(rule, words) for rule in rules)]


def _covers(rule: str, words: Sequence[str]) -> bool:
    """A last `*` stands for any further words. Elsewhere it stands for any text within one word."""
    try:
        patterns = shlex.split(rule)
    except ValueError:
        return False
    if patterns[-1:] == ["*"]:
        patterns = patterns[:-1]
        words = words[: len(patterns)]
    return len(patterns) == len(words) and all(map(_matches, patterns, words))


def _matches(pattern: str, word: str) -> bool:
    return fnmatch.fnmatchcase(word, re.sub(r"[?\[]", r"[\g<0>]", pattern))
