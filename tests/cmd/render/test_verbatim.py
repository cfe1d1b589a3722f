"""What a user may copy from an answer keeps every character."""

import pytest

from repomaster.cmd.render.markdown import MarkdownStream
from repomaster.cmd.render.safety import safe


def shown(chunks):
    stream = MarkdownStream()
    stream.width = 400
    for chunk in chunks:
        stream.feed(chunk)
    stream.flush()
    return "\n".join(map(safe, stream.take()))


GLOBS = [
    "*.log and **/*.tmp",
    "src/**/*.py and tests/**/*.py",
    "**/node_modules/** or dist/**,build/**",
    "*_test.go, test_* and *~",
    'find . -name "*draft*" -o -name \\*.bak -exec rm {} \\;',
    "*test*.py, *.{js,ts} and a/*/b/*/c",
    "*config.* or .*foo.*",
    "*.tar.* and lib*.so.*",
]
PATHS = [r"C:\Users\me\_build\*.txt", r"\\server\share\.git", "_site_/index.html", "pkg/_a_/__main__.py"]
FORMULAS = [
    r"$p\,q$ and $\{a\} \; b\!$",
    r"\(a *b* c\) and \[x_{1} \\ _y_ \]",
    "$a *b* c$ and $$f^* = *g* $$",
    "(a+b)*(c+d)*(e) and (a)**(b)**(c)",
    "x^* + y^* and {a}_{i} + {b}_{j}",
    r"handlers[name](event.type), [a-z](.*) and ^\d+\.\d+$",
    "f(*args, **kwargs) and x**2",
]
BLOCKS = [
    "* * * * * /usr/bin/backup",
    "* * * * *",
    "$$\na *b* c\n- d\n+ e\n$$",
    "\\[\n- x\n\\]",
    "\\begin{align*}\n+ _y_ \\\\\n\\end{align*}",
]


@pytest.mark.parametrize("text", GLOBS + PATHS + FORMULAS)
def test_globs_paths_and_formulas_are_shown_whole(text):
    assert shown([text]) == text
    lead = "word " * 30  # where a long line is first cut into pieces
    assert shown(f"{lead}**Use** {text} *now*.") == f"{lead}Use {text} now."


@pytest.mark.parametrize("text", BLOCKS)
def test_lines_of_a_formula_or_a_schedule_are_no_list_items(text):
    assert shown(f"{text}\n- item") == f"{text}\n• item"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("**.gitignore**, **/etc/hosts** and **src/**", ".gitignore, /etc/hosts and src/"),
        ("**delete *.log files**", "delete *.log files"),
        ("**$5** to **$10**, in **$HOME** or **$PATH**", "$5 to $10, in $HOME or $PATH"),
        ("(*really*), _so_, *That is all.* ***Both***", "(really), so, That is all. Both"),
        ("**yes**/**no**, a **well**-known **`name`**", "yes/no, a well-known name"),
        ("これは**重要**です", "これは重要です"),
        ("see [the guide](docs/a.md)", "see the guide (docs/a.md)"),
    ],
)
def test_emphasis_and_links_beside_them_are_still_rendered(source, text):
    assert shown([source]) == text
