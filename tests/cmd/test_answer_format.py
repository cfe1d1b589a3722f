import json

import pytest

from repomaster.cmd.answer_format import first_code_block, read_schema
from repomaster.shared.errors import UsageError


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("Use `x`:\n```sh\nls *\n\n  pwd\n```\nor\n```\nsecond\n```", "ls *\n\n  pwd"),
        ("1. Run\n\n   ```sh\n   if a; then\n     b\n   ```", "if a; then\n  b"),
        ("````md\n```\ninner\n```\n````", "```\ninner\n```"),
        ("<details>\n~~~\ntilde\r\n~~~", "tilde"),
        ("No block, only ```this```.", None),
    ],
)
def test_the_first_code_block_is_taken_as_written(answer, code):
    assert first_code_block(answer) == code


def test_a_schema_may_have_a_bom_crlf_and_references_into_itself(tmp_path):
    schema = {"$defs": {"é": {"type": "string"}}, "properties": {"$ref": {"$ref": "#/$defs/é"}}}
    text = json.dumps(schema, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "schema").write_bytes(text.encode("utf-8-sig"))
    assert read_schema(str(tmp_path / "schema")) == schema
    assert read_schema(text) == schema


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not JSON"),
        ('{"maximum": NaN}', "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", "must be a JSON object"),
        ('{"$schema": []}', "must be a string"),
        ('{"properties": {"a": {"type": "text"}}}', r"at \$\.properties\.a\.type"),
        ('{"pattern": "("}', "regex"),
        ('{"items": {"$ref": "#/$defs/gone"}}', "not in this file"),
        ('{"items": {"$ref": "other.json"}}', "not in this file"),
        (" " * 2**20 + "{}", "larger than 1 MiB"),
    ],
    ids=range(10),
)
def test_a_schema_that_cannot_work_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "schema").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_schema(str(tmp_path / "schema"))
