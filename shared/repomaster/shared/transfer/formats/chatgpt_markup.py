"""ChatGPT's markup for citations and widgets, which means nothing outside the site."""

import json
import re

# A widget is U+E200, its kind and arguments with U+E202 between them, and U+E201.
_WIDGET = re.compile("\ue200([^\ue200\ue201]*)\ue201")
_REFERENCE = r"turn\d+[a-z]+\d+"
_CITATIONS = re.compile(
    "|".join(
        [
            rf"[\ue200\ue202][a-z_]*(?:\ue202(?:{_REFERENCE}|L\d+(?:-L\d+)?))+(?:\ue202[\w-]*\Z)?",  # left unclosed
            r"\ue200[a-z_]*(?:\ue202[^\n\ue200]*)?\Z",  # cut off with the reply
            rf"\ue202{_REFERENCE}",
            rf"(?:file)?cite(?:{_REFERENCE})+(?:L\d+-L\d+)?",  # with the marks already lost
            rf"【(?:\d+(?::\d+)?†[^【】\n]{{0,300}}|{_REFERENCE}[^【】\n]{{0,300}})】",
            r"(?:&#8203;|\u200b)?``【oaicite:\d+】``(?:&#8203;|\u200b)?",
            r"(?:&#8203;|\u200b)?:{1,2}contentReference\[oaicite:\d+\](?:\{index=\d+\})?(?:&#8203;|\u200b)?",
            r"【oaicite:\d+】|\[oaicite:\d+\]|\{\{file:file[-_]\w+\}\}",
            r"\[oai_citation:[^\]\n]{0,300}\]\([^)\s]{0,2000}\)",
        ]
    )
)
_DRAFT = re.compile(r"^:::writing\{[^\n]*\}[ \t]*\n(.*?)(?:\n:::[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_FORMULA = re.compile(r'\s*\{\s*"math\w*":\s*\{\s*"content":\s*"((?:[^"\\]|\\.)*+)"', re.DOTALL)
_MARKS = re.compile("[\ue200-\ue20f]")  # what is left encloses words that were shown
_GAP = "\0"
_GAPS = re.compile(r"(?<![ \t])([ \t]*+)\0[\0 \t]*+(?=(.?))")


def visible_text(text: str) -> str:
    """The words that the user saw."""
    if _GAP in text:
        return _GAP.join(map(visible_text, text.split(_GAP)))
    text = _WIDGET.sub(lambda widget: _label(*widget[1].split("\ue202")) or _GAP, _DRAFT.sub(r"\1", text))
    return _GAPS.sub(_close_gap, _MARKS.sub("", _CITATIONS.sub(_GAP, text)))


def _label(kind: str, *arguments: str) -> str:
    """A widget inside a sentence stands for some of its words."""
    first = arguments[0] if arguments else ""
    if kind.endswith("entity") or kind == "product":  # a type or a reference, the name, and a description
        match _json(first):
            case [_, str(name), *_] | [str(name)] | {"name": str(name)}:
                return name
            case None:  # a bare name, or one whose quotes the model did not escape
                fields = re.split(r'",\s*"?', first.removeprefix('["').removesuffix('"]'))
                return "" if first.startswith("{") else fields[:2][-1]
    elif kind == "genui":
        if formula := _FORMULA.match(first):  # not read as JSON, as its backslashes may be single
            return "$${}$$".format(re.sub(r'\\([\\"])', r"\1", formula[1]))
    elif kind == "products":
        match _json(first):
            case {"selections": list(selections)}:
                return ", ".join(filter(None, (_label("product", json.dumps(each)) for each in selections)))
    elif kind in ("url", "link", "link_title", "video") and not re.fullmatch(_REFERENCE, first):
        target = arguments[1] if len(arguments) > 1 else ""
        return f"[{first}]({target})" if target.startswith(("https://", "http://")) else first
    return ""


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _close_gap(gap: re.Match[str]) -> str:
    """One space where a citation stood between words, and none before punctuation or a line's end."""
    before, following = gap[1], gap[2]
    if not following or following in ".,;:!?)":
        return ""
    at_line_start = gap.string[gap.start() - 1 : gap.start()] in ("", "\n")
    return before if at_line_start else " " * (gap[0].strip(_GAP) != "")
