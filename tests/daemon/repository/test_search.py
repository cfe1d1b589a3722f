import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.repository.index.roles import Role, role_of
from repomaster.daemon.repository.search.excerpts import MAX_PASSAGE_CHARS
from repomaster.shared.errors import RepoMasterError

SHOP = {
    "shop/tax.py": '''\
        import decimal

        def rate_for(country):
            return RATES[country]

        # Half a cent goes to the customer.
        def round_price(price):
            """Round to whole cents."""
            return decimal.Decimal(price).quantize(CENT)
        ''',
    "shop/cart.py": "from shop.tax import round_price\n\ndef total(items):\n    return round_price(sum(items))\n",
    "shop/http.py": "def parseHTTPHeaders(raw):\n    return dict(raw)\n",
    "README.md": "# Shop\n\nInstall it with pip.\n\n购物车的总价包含税费。\n",
}


def filler(count):
    return "".join(f"    step_{number} = advance({number})\n" for number in range(count))


def test_the_best_passage_is_the_whole_small_definition_with_its_comment(project):
    project.write(SHOP)
    hits = project.search("how are prices rounded?")
    assert [hit.path for hit in hits] == ["shop/tax.py", "shop/cart.py"]
    assert hits[0].score > hits[1].score
    (passage,) = hits[0].passages
    assert (passage.start, passage.end, passage.within) == (6, 9, "round_price")
    assert passage.text.split("\n") == (project.root / "shop/tax.py").read_text().split("\n")[5:9]
    assert len(project.search("round price", limit=1)) == 1


@pytest.mark.parametrize(
    ("query", "path"),
    [
        ("parsing a header", "shop/http.py"),
        ("parse_http_headers", "shop/http.py"),
        ("installation", "README.md"),
        ("总价", "README.md"),
        ("cart", "shop/cart.py"),
    ],
)
def test_words_match_parts_of_names_stems_paths_and_chinese(project, query, path):
    project.write(SHOP)
    assert project.found(query) == [path]


def test_nothing_is_found_when_nothing_matches(project):
    assert project.found("zebra") == []
    project.write(SHOP | {"empty.py": ""})
    assert project.found("zebra") == project.found("what is this?") == []


def test_source_comes_before_its_tests_unless_tests_are_asked_for(project):
    project.write(
        SHOP | {"tests/test_tax.py": "def test_round_price():\n    assert round_price(0.001) == 0  # cents\n"}
    )
    assert project.found("rounding prices to cents")[0] == "shop/tax.py"
    assert project.found("the test of rounding prices to cents")[0] == "tests/test_tax.py"


def test_the_file_that_defines_a_name_beats_one_that_only_uses_it(project):
    project.write(
        {"a.py": "def run():\n" + "    fetch_all()\n" * 3, "b.py": "def fetch_all():\n    advance()\n"}
    )
    assert project.found("fetch all is slow") == ["a.py", "b.py"]
    assert project.found("fetch_all is slow") == ["b.py", "a.py"]


def test_a_name_made_of_a_stop_word_is_found_when_written_as_code(project):
    project.write(SHOP | {"query.py": "def where(clause):\n    return clause\n"})
    assert project.found("what does `where` do") == ["query.py"]


@pytest.mark.parametrize(
    ("suffix", "report"),
    [
        (
            "py",
            'Traceback (most recent call last):\n  File "C:\\site\\app\\one\\job.py", line 2, in run\n'
            '  File "C:\\site\\app\\two\\job.py", line 150, in run\nOverflowError',
        ),
        ("js", "RangeError\n    at run (/srv/app/two/job.js:150:9)\n    at run (/srv/app/one/job.js:2:9)"),
    ],
)
def test_a_stack_trace_leads_to_its_innermost_file_and_line(project, suffix, report):
    body = f"def run():\n{filler(200)}" if suffix == "py" else f"function run() {{\n{filler(200)}}}"
    project.write({f"app/{folder}/job.{suffix}": body for folder in ("one", "other", "two")})
    hits = project.search(report)
    assert [hit.path.split("/")[1] for hit in hits] == ["two", "one", "other"]
    assert hits[0].passages[0].start < 150 < hits[0].passages[0].end


@pytest.mark.parametrize("mention", ["two.job.run", "two::job", "/home/ada/app/two/job.py"])
def test_a_module_or_path_in_the_question_picks_its_file(project, mention):
    project.write(dict.fromkeys(["app/job/two.py", "app/two/job.py"], "def run(): pass"))
    assert project.found(f"an error from {mention} today") == ["app/two/job.py", "app/job/two.py"]


def test_a_long_definition_is_narrowed_to_what_matches(project):
    project.write({"a.py": f"def run():\n{filler(60)}    raise Error('quota exceeded')\n{filler(30)}"})
    passage = project.search("quota exceeded")[0].passages[0]
    assert passage.start < 62 < passage.end
    assert "quota exceeded" in passage.text.split("\n")[62 - passage.start]
    assert len(passage.text) <= MAX_PASSAGE_CHARS
    assert passage.within == "run"


def test_a_small_inner_function_is_shown_with_the_function_around_it(project):
    project.write({"a.py": f"def sign_token():\n    def digest(token):\n        pass\n{filler(30)}"})
    (passage,) = project.search("token digest")[0].passages
    assert (passage.start, passage.end, passage.within) == (1, 33, "sign_token")


def test_a_long_line_is_clipped_around_what_matches(project):
    project.write({"a.md": "word " * 900 + "needle " + "word " * 900})
    (passage,) = project.search("needle")[0].passages
    assert "needle" in passage.text
    assert len(passage.text) <= MAX_PASSAGE_CHARS


def test_any_text_is_only_text_in_a_query(project):
    project.write(SHOP)
    repository = project.open()

    @given(st.text(st.characters() | st.sampled_from("\"'*()[\\/.:`\0\ud800")))
    def check(noise):
        hits = project.run(repository.search(f"{noise} quantize {noise}", 10))
        assert "shop/tax.py" in [hit.path for hit in hits]

    check()
    assert project.found("a." * 500_000 + " quantize") == ["shop/tax.py"]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("search", (" \n", 5)),
        ("search", ("tax", 0)),
        ("map", (0,)),
        ("map", (100, "", -1)),
        ("outline", ("no\nsuch.py",)),
        ("outline", ("shop",)),
        ("symbol", ("",)),
        ("symbol", ("::",)),
        ("symbol", ("total", "missing.py")),
        ("references", ("total", 0)),
    ],
)
def test_bad_arguments_are_refused_in_one_line(project, method, arguments):
    project.write(SHOP)
    with pytest.raises(RepoMasterError, match=r"\A.+\Z"):
        project.run(getattr(project.open(), method)(*arguments))


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        (Role.SOURCE, "web/test/client.py src/main/java/com/example/App.java history.py lib/a.rb latest.go"),
        (Role.TEST, "tests/a.json pkg/a_test.go src/a.spec.ts core/src/test/java/A.java test/a.js"),
        (Role.DOCUMENT, "README.md docs/conf.py examples/a/src/main.rs"),
        (Role.DATA, "pyproject.toml Dockerfile CMakeLists.txt"),
        (Role.DERIVED, "vendor/a/a.go CHANGELOG.md docs/releases/1.0.txt locale/de.po api_pb2.py"),
    ],
)
def test_a_path_tells_what_a_file_is_for(role, paths):
    assert {path: role_of(path) for path in paths.split()} == dict.fromkeys(paths.split(), role)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Which licence?", "LICENSE"),
        ("serialising colours", "paint.py"),
        ("Where is the center", "layout.py"),
        ("analyse", "british.py"),
    ],
)
def test_the_other_spelling_is_tried_for_a_word_that_the_repository_lacks(project, query, expected):
    project.write(
        {
            "LICENSE": "Permission is granted.",
            "paint.py": "def serialize_color(): pass",
            "layout.py": "def centre(): pass",
            "british.py": "def analyse(): pass",
            "american.py": "def analyze(): pass",
        }
    )
    assert project.found(query) == [expected]
