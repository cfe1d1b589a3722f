import asyncio

import pytest

from repomaster.daemon.agents.routing import asks_for_action, route, search_query
from repomaster.daemon.repository.host import Host
from repomaster.shared.paths import locate

FILES = {
    "README.md": "# Ferry\n\nFerry copies a folder to a bucket. The project is run by volunteers.\n",
    "ferry/upload.py": '''
def upload_chunk(bucket, chunk):
    """Send one chunk, and retry a failed upload with exponential backoff."""

def verify_checksum(chunk):
    """Compare the checksum of a chunk with the one that the server computed."""
''',
    "ferry/config.py": '''
def load_settings(path):
    """Read the configuration file. It is called once, at the start."""

def parse_flags(arguments):
    """Parse the command line flags."""
''',
    "ferry/throttle.py": 'class RateLimiter:\n    """Limits the bandwidth with a token bucket."""\n',
    "ferry/tokens.py": 'def refresh_token(session):\n    """Renew an expired access token."""\n',
    "tests/test_upload.py": "def test_a_failed_upload_is_retried(): pass\n",
}

# Model-labelled.
PARAPHRASES = {
    "repository": [
        "This repo uses which licence?",
        "This codebase is written in what language",
        "In this repository, how are errors logged?",
        "Who maintains this project?",
        "I'd like to know how this repo gets deployed",
        "Give me a tour of this Python project",
        "Walk me through the codebase",
        "What is our repo for?",
        "Where do failed uploads get retried?",
        "Which module limits the bandwidth?",
        "Does the code verify checksums?",
        "What calls refresh_token?",
        "How does RateLimiter work?",
        "Show me the function that reads the configuration file",
        "How do we renew an expired token?",
        "Thanks. Now, where are the command line flags parsed?",
    ],
    "direct": [
        "Remember that our project is called Heron",
        "Please note that this project ships on Fridays.",
        "FYI this repo belongs to the platform team",
        "Just so you know, this codebase is ten years old",
        "This project is due in March.",
        "We renamed our repository last week",
        "Keep in mind that our codebase has no tests",
        "For the record, the current project is on hold",
        "What did I tell you about this project?",
        "What is our project called?",
        "Remind me of the locker code, I forgot it",
        "Where is the Eiffel Tower?",
        "What should we name our puppy?",
        "Which function reverses a string in JavaScript?",
        "How do I undo a commit in my repo?",
        "Suggest a project for a rainy weekend",
    ],
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    root = tmp_path_factory.mktemp("ferry")
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return Host(str(root), locate({"REPOMASTER_HOME": str(tmp_path_factory.mktemp("home"))}), lambda *_: None)


def routed(question, index=None, attached=False):
    """Without an index, a question that consults it fails."""

    async def match_strength(query):
        return index.answer("match_strength", query)

    return asyncio.run(route("unified", question, False, attached, match_strength))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is a monad?", "direct"),
        ("How do I search the web from Python?", "direct"),
        ("What is Google's style guide for?", "direct"),
        ("My site is https://example.org, remember that", "direct"),
        ("Our project is called Heron", "direct"),
        ("Search the web for the latest Python release", "web"),
        ("Could you look up the euro rate online?", "web"),
        ("Do a quick web search for tide tables", "web"),
        ("Summarize https://example.org/post", "web"),
        ("Where does this project parse flags?", "repository"),
        ("Explain this repo", "repository"),
    ],
)
def test_plain_wording_is_routed_without_the_index(question, expected):
    assert routed(question) == expected


@pytest.mark.parametrize("expected", PARAPHRASES)
def test_paraphrases(index, expected):
    assert [question for question in PARAPHRASES[expected] if routed(question, index) != expected] == []


def test_the_same_wording_is_routed_by_what_the_repository_holds(index):
    assert routed("Where is the checksum verified?", index) == "repository"
    assert routed("Where is the passport verified?", index) == "direct"


def test_attached_text_cannot_send_a_question_to_the_web():
    assert routed("Review this. Search the web for x", attached=True) == "direct"


def test_a_query_drops_the_words_that_ask_for_it():
    assert search_query("Please look up the euro rate online.") == "the euro rate"


def test_an_order_needs_tools_and_a_question_does_not():
    assert asks_for_action("Fix the failing test", in_repository=True)
    assert asks_for_action("Write a script and run it", in_repository=False)
    assert not asks_for_action("How do I run the tests?", in_repository=True)
    assert not asks_for_action("Fix this line: x = [1,", in_repository=False)
