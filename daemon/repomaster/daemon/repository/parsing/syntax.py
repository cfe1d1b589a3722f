"""Definitions, used names and imports of one source text, by tree-sitter."""

import importlib
import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import tree_sitter
from msgspec.structs import replace
from tree_sitter import Node

from repomaster.daemon.repository.parsing.languages import Language, language_of
from repomaster.daemon.repository.results import Definition

MAX_PARSE_SECONDS = 2.0
_SLICE_BYTES = 8192
_MAX_SIGNATURE = 160
_MAX_NAME = 500
_MAX_DEPTH = 200  # a query slows quadratically on the deep trees of generated code
_PARTS = frozenset({"name", "scope", "declarator"})
_WRAPPERS = frozenset({"decorated_definition", "template_declaration", "export_statement"})
_NOT_OWNERS = frozenset({"this", "module", "exports", "prototype"})  # as in `Stack.prototype.push = ...`
_TYPE_ARGUMENTS = re.compile(r"(?<=\w)(?<!operator)[<\[].*?[>\]]+(?=::|$)", re.DOTALL)


class Syntax(NamedTuple):
    definitions: tuple[Definition, ...]  # by position, an owner before its members
    uses: dict[str, int]
    imports: tuple[str, ...]


def parse(path: str, text: str) -> Syntax:
    """Empty for a language that is not parsed. Broken code yields what can be made out."""
    language = language_of(path)
    if language is None:
        return Syntax((), {}, ())
    data = text.encode()
    cursor = tree_sitter.QueryCursor(_query(language))
    cursor.set_max_start_depth(_MAX_DEPTH)
    found: dict[Node, Definition] = {}
    uses: Counter[str] = Counter()
    imports = []
    root = _tree(language, data)
    # The query is quadratic too, on a long run of unclosed brackets.
    deadline = time.thread_time() + MAX_PARSE_SECONDS
    for _, captures in cursor.matches(root, progress_callback=lambda _: time.thread_time() > deadline):
        if time.thread_time() > deadline + MAX_PARSE_SECONDS:
            break
        if "use" in captures:
            uses[_text(data, captures["use"][0])] += 1
        elif "import" in captures:
            imports.append(_text(data, captures["import"][0]).strip('"<>`')[:_MAX_NAME])
        else:
            (kind,) = captures.keys() - _PARTS
            node = captures[kind][0]
            # `export const f = () => ...` matches both as a variable and as a function.
            if kind != "variable" or node not in found:
                found[node] = _define(data, kind, captures)
    return Syntax(_nest(found), dict(uses), tuple(dict.fromkeys(imports)))


def lines_naming(path: str, text: str, name: str) -> list[int]:
    """The lines where `name` is a whole word and, in parsed code, not part of a comment or a string."""
    data = text.encode()
    word = re.escape(name.encode())
    spans = [match.span() for match in re.finditer(rb"(?<![\w$])" + word + rb"(?![\w$])", data)]
    if spans and (language := language_of(path)):
        tree = _tree(language, data)
        spans = [span for span in spans if _is_code(tree.descendant_for_byte_range(*span))]
    lines, line, position = [], 1, 0
    for start, _ in spans:
        line += data.count(b"\n", position, start)
        position = start
        lines.append(line)
    return list(dict.fromkeys(lines))


def _is_code(node: Node | None) -> bool:
    return node is not None and not any(kind in node.type for kind in ("comment", "string", "jsx_text"))


@cache
def _grammar(language: Language) -> tree_sitter.Language:
    return tree_sitter.Language(getattr(importlib.import_module(language.module), language.entry)())


@cache
def _query(language: Language) -> tree_sitter.Query:
    return tree_sitter.Query(_grammar(language), language.query)


def _tree(language: Language, data: bytes) -> Node:
    """The parser is quadratic on some texts, such as an included table of numbers.

    Feeding it in slices lets the text end early when time is up.
    """
    deadline = time.thread_time() + MAX_PARSE_SECONDS

    def read(offset: int, _: tree_sitter.Point) -> bytes:
        return data[offset : offset + _SLICE_BYTES] if time.thread_time() < deadline else b""

    tree = tree_sitter.Parser(_grammar(language)).parse(read)
    deadline = math.inf  # a query's predicates read the text through the same function
    return tree.root_node


def _text(data: bytes, node: Node) -> str:
    return data[node.start_byte : node.end_byte].decode(errors="replace")


def _define(data: bytes, kind: str, captures: dict[str, list[Node]]) -> Definition:
    node = captures[kind][0]
    named = captures["name"][0] if "name" in captures else _declared(captures["declarator"][0])
    *scope, name = _plain(_text(data, named)).split("::")
    if "scope" in captures:
        owner = _plain(_text(data, captures["scope"][0])).split(".")
        scope = [part for part in owner if part.isidentifier() and part not in _NOT_OWNERS]
    outer = node.parent if node.parent is not None and node.parent.type in _WRAPPERS else node
    last_row, last_column = node.end_point
    end = last_row + 1 if last_column else last_row  # a `#define` takes its newline with it
    signature = _signature(data, node)
    if node.type == "type_definition" and name not in signature:  # C names a struct after its body
        signature += f" {{…}} {name}"
    return Definition(name, kind, outer.start_point[0] + 1, end, signature, ".".join(scope))


def _declared(node: Node) -> Node:
    """The name within a C declarator such as `*(*name)(int)`."""
    while node.type.endswith("declarator") and node.named_children:
        node = node.child_by_field_name("declarator") or node.named_children[-1]
    return node


def _plain(name: str) -> str:
    """`Stack` for `*Stack[T]`, and `Stack::push` for `Stack<T>::push`."""
    name = name[:_MAX_NAME]
    return name if name.isidentifier() else " ".join(_TYPE_ARGUMENTS.sub("", name).lstrip("*&").split())


def _signature(data: bytes, node: Node) -> str:
    """The definition up to its body, or else its first line."""
    value = node.child_by_field_name("value") or node.child_by_field_name("right") or node
    body = value.child_by_field_name("body") or node.child_by_field_name("body")
    end = body.start_byte if body else node.end_byte
    pieces, position = [], node.start_byte
    for comment in _comments(node, end if body else node.start_byte):
        pieces.append(data[position : comment.start_byte])
        position = comment.end_byte
    head = b" ".join([*pieces, data[position : min(end, position + 2000)]]).decode(errors="replace")
    if body is None and not head.rstrip().endswith(");"):
        head = head.partition("\n")[0]
    head = " ".join(head.split()).replace("( ", "(").replace(", )", ")").replace(" )", ")").rstrip(" {:;\\")
    if node.type in ("type_spec", "type_alias"):
        head = f"type {head}"
    return head if len(head) <= _MAX_SIGNATURE else f"{head[: _MAX_SIGNATURE - 1]}…"


def _comments(node: Node, end: int, depth: int = 3) -> Iterator[Node]:
    """Those before byte `end`, as deep as a parameter list lies."""
    for child in node.named_children:
        if child.start_byte >= end:
            return
        if child.type.endswith("comment"):
            yield child
        elif depth > 1 and child.start_point[0] < child.end_point[0]:
            yield from _comments(child, end, depth - 1)


def _nest(found: dict[Node, Definition]) -> tuple[Definition, ...]:
    """Give each definition the scope of those around it."""
    nested: list[Definition] = []
    around: list[tuple[int, Definition]] = []
    for node in sorted(found, key=lambda node: (node.start_byte, -node.end_byte)):
        definition = found[node]
        while around and around[-1][0] <= node.start_byte:
            around.pop()
        is_member = bool(definition.scope)
        if around:
            owner = around[-1][1]
            if owner.is_callable and definition.kind == "declaration":
                continue  # C++ reads the local `Lock guard(mutex);` as a function's declaration
            is_member = is_member or not (owner.is_callable or owner.kind == "module")
            definition = replace(definition, scope=f"{owner.qualified}.{definition.scope}".rstrip("."))
        if is_member and definition.kind == "function":
            definition = replace(definition, kind="method")
        if definition.name:
            around.append((node.end_byte, definition))
            nested.append(definition)
    return tuple(nested)
