"""JSON Schema as its specification means it: ECMAScript patterns, exact decimals and checked formats.

A pattern or a `$ref` can take any time, so the daemon checks an answer only in a child process.
"""

import contextlib
import copy
import functools
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import regress
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

_Schema = dict[str, Any]
_Errors = Iterator[ValidationError]

_DURATION = re.compile(
    r"P(?!$)(\d+W|(\d+Y)?(\d+M)?(\d+D)?(T(?!$)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)", re.ASCII
)
_FORMAT_EXAMPLES = {
    "date": "2026-01-31",
    "time": "14:30:00Z",
    "date-time": "2026-01-31T14:30:00Z",
    "duration": "P1DT2H",
}


def problem_in(schema: _Schema) -> str:
    """Why the schema cannot be used, or nothing."""
    if not isinstance(schema.get("$schema", ""), str):
        return "$schema must be a string"
    try:
        _dialect(schema).check_schema(schema, _formats("regex"))
    except SchemaError as error:
        return f"at {error.json_path}, {error.message}"
    for part, resolver in _parts(schema):
        try:
            if isinstance(reference := part.get("$ref"), str):
                resolver.lookup(reference)
        except Unresolvable:
            return f"the $ref {reference} is not in this file, and nothing else is read or fetched"
    return ""


def mismatch(value: object, schema: _Schema) -> str:
    """Why the schema does not accept the value, or nothing."""
    dialect, unnamed = _corrected(_dialect(schema)), copy.deepcopy(schema)
    for part, _ in list(_parts(unnamed)):
        part.pop("$schema", None)  # a part that names a dialect would get the library's own validator
    formats = _formats(*Draft202012Validator.FORMAT_CHECKER.checkers)
    # An empty registry, or a `$ref` would be fetched from wherever it points.
    error = best_match(dialect(unnamed, registry=Registry(), format_checker=formats).iter_errors(value))
    if error is None:
        return ""
    example = _FORMAT_EXAMPLES.get(str(error.validator_value)) if error.validator == "format" else None
    return f"at {error.json_path}, {error.message}" + (f", such as {example}" if example else "")


def _dialect(schema: _Schema) -> Any:
    """The older drafts are named with http, which people often write as https."""
    name = schema.get("$schema", "").replace(
        "https://json-schema.org/draft-", "http://json-schema.org/draft-"
    )
    return validators.validator_for({"$schema": name}, Draft202012Validator)


def _parts(schema: _Schema) -> Iterator[tuple[_Schema, Any]]:
    """The schema and those within it, each with the resolver of its references."""
    root = specification_with(_dialect(schema).META_SCHEMA["$schema"]).create_resource(schema)
    pending = [(root, Registry[Any]().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict):
            yield resource.contents, resolver
            pending += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]


@functools.cache
def _searcher(pattern: str) -> Callable[[str], object]:
    """Schemas in the wild also hold Python's patterns, and ones that only ECMAScript's lax mode takes."""
    # Unicode mode refuses needless escapes such as \- and \_.
    plain = re.sub(r"\\([ -/:-@\[-`{-~])", lambda escape: f"\\x{ord(escape[1]):02x}", pattern)
    with contextlib.suppress(regress.RegressError):
        return regress.Regex(plain, "u").find
    with contextlib.suppress(re.error):
        return re.compile(pattern).search
    if re.search(r"\\[pP]\{", plain):  # lax mode would take it for the letter p
        raise regress.RegressError(pattern)
    return regress.Regex(plain).find


def _formats(*names: str) -> FormatChecker:
    formats = FormatChecker(())
    formats.checkers.update({name: Draft202012Validator.FORMAT_CHECKER.checkers[name] for name in names})
    formats.checks("regex", regress.RegressError)(
        lambda text: not isinstance(text, str) or bool(_searcher(text))
    )
    formats.checks("duration")(lambda text: not isinstance(text, str) or bool(_DURATION.fullmatch(text)))
    return formats


def _corrected(dialect: Any) -> Any:
    keywords = {"pattern": _pattern, "patternProperties": _pattern_properties, "multipleOf": _multiple_of}
    for name in {"additionalProperties", "unevaluatedProperties"} & dialect.VALIDATORS.keys():
        keywords[name] = functools.partial(_other_properties, dialect.VALIDATORS[name])
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: Any, value: Any, schema: _Schema) -> _Errors:
    if isinstance(value, str) and not _searcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: _Schema) -> _Errors:
    for pattern, inner in patterns.items() if isinstance(value, dict) else ():
        for name in filter(_searcher(pattern), value):
            yield from validator.descend(value[name], inner, path=name, schema_path=pattern)


def _other_properties(original: Any, validator: Any, rule: Any, value: Any, schema: _Schema) -> _Errors:
    """The library would match the patterns itself, so it is given the names that they match instead."""
    if isinstance(value, dict):
        schema = dict(schema)
        matched = [
            name for each in schema.pop("patternProperties", ()) for name in filter(_searcher(each), value)
        ]
        schema["properties"] = dict.fromkeys(matched, True) | schema.get("properties", {})
        yield from original(validator, rule, value, schema)


def _multiple_of(validator: Any, step: Any, value: Any, schema: _Schema) -> _Errors:
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step!r}")
