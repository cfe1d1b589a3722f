"""How often the chosen passages of a real manual hold the answer. The questions are model-labelled."""

import asyncio

from repomaster.daemon.web import best_passages, fetch
from support.website import Website, python_docs

# The page under library/, a question, and words of the page that answer it.
QUESTIONS = [
    ("functools", "What is the default maxsize of lru_cache?", "128"),
    ("functools", "In which version was cached_property added?", "New in version 3.8"),
    ("json", "Which exception is raised when a document is not valid JSON?", "JSONDecodeError"),
    ("json", "How do I get the most compact JSON output without whitespace?", "(',', ':')"),
    ("pickle", "What is the default pickle protocol?", "default protocol is 4"),
    ("pickle", "Which protocol added out-of-band data?", "version 5"),
    ("subprocess", "What does run() do when the timeout expires?", "will be killed"),
    ("subprocess", "What does a negative returncode mean?", "terminated by signal"),
    ("sqlite3", "How long does connect wait for a locked table by default?", "five seconds"),
    ("random", "Which algorithm is the core generator?", "Mersenne Twister"),
    ("heapq", "Is the heap a min heap or a max heap?", "min heap"),
    ("secrets", "How many bytes of randomness should a token have?", "32 bytes"),
    ("datetime", "What is the largest year allowed in a date?", "9999"),
    ("collections", "What happens when a bounded deque is full?", "discarded from the opposite end"),
    ("gzip", "What is the default compression level?", "default is 9"),
    ("tomllib", "Can tomllib write TOML?", "does not support writing"),
    ("concurrent.futures", "How many workers does ThreadPoolExecutor use by default?", "cpu_count() + 4"),
    ("logging", "What is the numeric value of the WARNING level?", "30"),
    ("re", "How do I make the dot match a newline?", "DOTALL"),
    ("uuid", "Which function makes a random UUID?", "uuid4"),
]


def test_passages_hold_the_answer_far_more_often_than_a_pages_beginning(settings):
    with Website(folder=python_docs()) as docs:
        given = settings(allow=[docs.address])
        texts = {
            name: asyncio.run(fetch(f"{docs.url}/library/{name}.html", given)).text
            for name in {name for name, _, _ in QUESTIONS}
        }
    assert [answer for name, _, answer in QUESTIONS if answer not in texts[name]] == []
    for budget, least in ((600, 14), (2000, 18)):
        chosen = sum(answer in best_passages(texts[name], asked, budget) for name, asked, answer in QUESTIONS)
        opening = sum(answer in texts[name][:budget] for name, _, answer in QUESTIONS)
        print(f"{budget} characters: passages {chosen}, the page's beginning {opening}, of {len(QUESTIONS)}")
        assert chosen >= least > opening
