"""Which answers `--schema` accepts, and that checking one holds up nothing else."""

import json

import psutil
import pytest

from repomaster.cmd.answer_format import read_schema
from repomaster.daemon.models.answer_check import judge
from support.product import wait_for

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NAMES = {"patternProperties": {r"^\p{Lu}": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "fits", "does_not"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"multipleOf": 1e-8}, 0.07, 1e-9),
        ({"pattern": r"^\p{L}+\-\_$"}, "Zoë-_", "Z0e-_"),
        ({"pattern": r"^(?<year>\d{4})/\k<year>$"}, "2026/2026", "2026/2027"),
        ({"pattern": r"^\d+$"}, "12", "١٢"),
        ({"pattern": "^a$"}, "a", "a\n"),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a b"),
        ({"pattern": r"(?i)\A(?P<word>ab)\Z"}, "AB", "AabZ"),
        (NAMES, {"Ärger": 1, "b": "x"}, {"Ärger": "x"}),
        (NAMES | {"additionalProperties": False}, {"Ärger": 1}, {"ärger": 1}),
        (NAMES | {"unevaluatedProperties": False}, {"Ärger": 1}, {"ärger": 1}),
        ({"$schema": DRAFT_7, "multipleOf": 0.01, "items": {"$ref": "#"}}, [[19.99]], [[0.001]]),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"$schema": DRAFT_7, "multipleOf": 0.01}}}, 19.99, 0.001),
        ({"$schema": DRAFT_7.replace("http", "https"), "items": [{"type": "number"}]}, [1, "a"], ["a"]),
        ({"format": "date"}, "2026-02-28", "next Tuesday"),
        ({"format": "date"}, "2024-02-29", "2026-02-29"),
        ({"format": "date-time"}, "2026-02-28T09:00:00+01:00", "2026-02-28 morning"),
        ({"format": "time"}, "09:00:00Z", "9 am"),
        ({"format": "duration"}, "P1DT2H", "two hours"),
        ({"format": "uri"}, "https://a.test/b?c", "the home page"),
        ({"format": "hostname"}, "a.test", "a test"),
        ({"$schema": DRAFT_7, "format": "uuid"}, "123e4567-e89b-12d3-a456-426614174000", "123"),
        ({"type": "string", "format": "our-own"}, "anything", 1),
    ],
)
def test_a_keyword_means_what_the_specification_says(schema, fits, does_not):
    schema = read_schema(json.dumps(schema))
    assert judge(json.dumps(fits), schema).text == json.dumps(fits)
    assert judge(json.dumps(does_not), schema).mismatch.startswith("at $")


@pytest.mark.parametrize(
    "answer",
    [
        'Here it is:\n\n```json\n{"n": 1}\n```',
        '```JSON\r\n{"n": 1}\r\n```\r\nAsk if you need more.',
        'Run\n```sh\nls\n```\nFrom\n```\n{"m": 0}\n```\nI get\n~~~\n{"n": 1}\n~~~',
        'Sure: {"n": 1}',
        'Here you go: ```json\n{"n": 1}\n```',
        'Here you go:\n```json\n{"n": 1}```',
        '```json {"n": 1} ```',
        'The result is `{"n": 1}`.',
        '{"n": 1}\n\nHope that helps!',
        'See [the guide](guide.md):\n{"n": 1}\n[1] Smith, 2020',
        '```sh\nls\n```\nThat gives:\n{"n": 1}',
        'As in [1], the count is\n{"n": 1}\nas you asked.',
    ],
)
def test_words_around_the_json_are_dropped(answer):
    assert judge(answer, {"required": ["n"]}).text == '{"n": 1}'


@pytest.mark.parametrize(
    "answer",
    [
        '```\n{"n": 1}\n```\nor\n```\n{"n": 2}\n```',
        'So:\n{"cut": {"n": 1}',
        '{"cut": {"n": 1}',
        'The list is [\n{"n": 1}\n',
        '{"n": 1}\n, "m": 2}',
        '{"n": 1}\n{"n": 2}',
        "I cannot tell; see [1].",
        "NaN",
        "1e999",
    ],
)
def test_an_unclear_or_broken_answer_is_not_guessed_at(answer):
    assert judge(answer, {}).mismatch


def test_a_runaway_pattern_is_stopped_and_holds_up_no_other_question(app, model):
    app.run("ask", "hello")
    model.script(json.dumps("word " * 40 + "!"), "Meanwhile.", '"two words"')
    slow = app.spawn("ask", "-c", "slow", "--schema", '{"pattern": "^([a-z]+ ?)+$"}', "q")
    daemon = psutil.Process(app.pid)
    wait_for(lambda: any("answer_check" in " ".join(child.cmdline()) for child in daemon.children()))
    assert app.run("ask", "other").stdout == "Meanwhile.\n"
    out, err = slow.communicate(timeout=60)
    assert json.loads(out) == "two words" and "took over 3 s" in str(err)
