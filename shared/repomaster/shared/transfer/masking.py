"""Replaces keys and passwords in a text by a mark. A secret is known by its shape, or by what stands before it.

The patterns are tried only at a long word or a keyword, and no character is read more than a fixed number of
times, so ordinary text is fast and hostile text takes linear time.
"""

import re
from collections.abc import Callable, Iterator

MARK = "[masked]"

_Span = tuple[int, int]


def mask(text: str) -> str:
    """Masking the result again changes nothing."""
    while spans := sorted([*_by_shape(text), *_by_context(text)]):
        pieces, done = [], 0
        for start, end in spans:
            if start >= done:
                pieces += [text[done:start], MARK]
            done = max(done, end)
        text = "".join([*pieces, text[done:]])
    return text


def _pattern(*alternatives: str, flags: int = 0) -> re.Pattern[str]:
    # In ASCII mode a key also ends where Chinese or Japanese text goes on without a space.
    return re.compile("|".join(alternatives), flags | re.ASCII)


# Telling a secret from a name, a placeholder and code

# A number or an abbreviation that stands alone says nothing either way, so it is not captured.
_PIECE = _pattern(
    r"(?<![A-Za-z0-9])(?:\d{1,8}|[a-z0-9]{1,4}|[A-Z0-9]{1,4})(?![A-Za-z0-9])",
    r"([A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+)",
)
_SPEAKABLE = _pattern(r"(?!.*[^aeiouy]{5})(?=.*[aeiouy])[a-z]{2,15}", flags=re.I)
_TERM_WITH_DIGITS = _pattern(
    r"(?:u?int|float|base|utf|sha|aes|md|oauth|bytes|pkcs|argon|web|(?<![a-z])[vui])\d{1,3}|25519|256[kr]1",
    flags=re.I,
)
_STANDS_IN = _pattern(
    r"^(?:\$[A-Za-z_]\w*+(?!\$)|\$\d$|\$[({]|[%#]?[<{\[(]|%\w+%?$|@\w+@|\\|~?\.{0,2}/[a-z._]+/|\w+://|--)",
    r"/[\w.-]{1,80}\.[a-z]{1,4}$|\$\{|\{\{|\.\.\.|…|\*\*\*|•|xxxx|\[masked|redacted|placeholder|change[-_]?(?:me|it)",
    r"(?<![a-z])(?:your|example|dummy|fake|mock)[-_ ]|^(?:true|false|null|none|nil|undefined|required)$",
    flags=re.I,
)
_SAYS_WHAT_IT_IS = _pattern(r"pass|pwd|secret|token|key", flags=re.I)
_EXPRESSION = _pattern(r"[&*!@:]*[A-Za-z_][\w-]*+(?:[(\[<]|(?:[?!]?\.|::|->)[A-Za-z_])")


def _is_random(value: str) -> bool:
    """Whether it is unlike words and numbers strung together, as in a variable's or a branch's name."""
    pieces = [piece for piece in _PIECE.findall(_TERM_WITH_DIGITS.sub("-", value[:200])) if piece]
    odd = sum(len(piece) for piece in pieces if not _SPEAKABLE.fullmatch(piece))
    return odd >= 4 and odd * 5 > sum(map(len, pieces))


def _is_key(value: str, shortest: int = 20) -> bool:
    return len(value) >= shortest and bool(re.fullmatch(r"[\w.~+/=%|:-]+", value)) and _is_random(value)


def _has_digits_or_signs(value: str) -> bool:
    return bool(re.search(r"[\d@#$%^&+]|!.", _TERM_WITH_DIGITS.sub("", value)))


def _is_token(value: str) -> bool:
    """A short one is a single word with digits in it."""
    if _STANDS_IN.search(value):
        return False
    is_word = re.fullmatch(r"(?=.*[A-Za-z])[A-Za-z0-9!@#$%^&*+=]{8,}", value)
    return bool(is_word and _has_digits_or_signs(value)) or _is_key(value, 12)


def _is_password(value: str) -> bool:
    """For a place where nothing but a password can stand."""
    if _STANDS_IN.search(value) or not any(map(str.isalnum, value)):
        return False
    if " " in value and not (value.islower() and value.replace(" ", "").isalnum()):
        return False  # a sentence, not a passphrase
    return not _SAYS_WHAT_IT_IS.search(value) or _has_digits_or_signs(value) or _is_key(value)


# By shape

_LONG_WORD = _pattern(r"[\w.~+/:@-]{20,}+={0,2}")
_UNBROKEN = _pattern(r"[A-Za-z0-9]{20}")
_PREFIXES = (
    r"sk-|xai-|pplx-|tvly-|nvapi-|gsk_|hf_|api_org_|r8_|AIza|GOCSPX-|ya29\.|bedrock-api-key-",  # models
    r"gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|cbt|ft|imt|oas|soat|ffct|agent)-|GR1348941|ATATT3|sgp_",  # code
    r"npm_|pypi-|rubygems_|CLOJARS_|dckr_pat_|sq[upa]_|lin_api_|ntn_|figd_|PMAK-|sntry[su]_",  # tools
    r"do[opr]_v1_|HRKU-|fo1_|sbp_|sb_secret_|pscale_(?:tkn|pw|oauth)_|pul-|pnu_|tskey-|sha256~",  # hosting
    r"gl(?:c|sa)_|NR(?:AK|II)-|dt0c01\.|hv[sbr]\.|dp\.(?:pt|st|sa|ct)\.|ops_(?=eyJ)|AGE-SECRET-KEY-",  # operations
    r"xox[abeoprs][-.]|xapp-|SG\.|xkeysib-|[sr]k_(?:live|test|prod)_|whsec_|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-",
)
_SHAPE = _pattern(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:"
    + "|".join(
        (
            rf"(?:{'|'.join(_PREFIXES)})(?P<body>[\w-]{{16,}}+(?:\.[\w-]{{6,}}+)*+(?:[+/][\w+/-]{{20,}}+)?=*)",
            r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b(?<!EXAMPLE)",  # AWS
            r"(?:ABSK[\w+/]{100,}+=*|LTAI[A-Za-z0-9]{16,20}\b|AKC[A-Za-z0-9]{60,}+)",  # Bedrock, Alibaba, JFrog
            r"(?:dapi|SK|key-)[0-9a-f]{32}\b|[0-9a-f]{32}-us\d\d?\b",  # Databricks, Twilio, Mailgun, Mailchimp
            r"[\w.~]{3}\dQ~[\w.~-]{31,34}",  # Microsoft Entra
            r"[A-Za-z0-9]{14}\.atlasv1\.[\w-]{60,}+|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",  # Terraform, Airtable
            r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]*+",  # a JSON Web Token
            r"(?:bot)?\d{8,10}:AA[\w-]{33,}+|[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}+",  # Telegram, Discord
            r"(?<=hooks\.slack\.com/)[a-z]{8,9}/T[\w/]{30,}+|(?<=\.com/api/webhooks/)\d{17,20}/[\w-]{60,}+",
        )
    )
    + ")"
)


def _by_shape(text: str) -> Iterator[_Span]:
    for word in _LONG_WORD.finditer(text):
        for match in _SHAPE.finditer(text, *word.span()):
            body = match["body"]
            if not body or (not _STANDS_IN.match(body) and (_UNBROKEN.search(body) or _is_random(body))):
                yield match.span()


# By what stands before it

_VALUE = (
    r"""(?:(?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))[^\n]){1,2000}+)(?P=quote)"""
    r"""|\\?["'`]?(?P<bare>(?:[^\s"'`\\,;&<>\x80-\U0010ffff]|[&,;<>](?![\w-]{1,40}=|[\s&<>/]|$))++))"""
)
_NAME_STARTS = (b"pass", b"pw", b"secret", b"token", b"key", b"auth", b"credential", b"sig=")
_NAME = (
    r"(?i:(?P<name>pass(?:w(?:or)?d|phrase|code)?|pwd?|secret|token|key|auth|credentials?|sig)"
    r"(?:[_-]?(?:base|value|hex|b64|prod|dev|\d))?)"
)
_LABEL = _pattern(
    _NAME
    + r"""(?:(?P<assigns>(?:\\?["'`]\]?|\*\*)?(?:: ?[\w&]{3,9}(?= =))?[ \t]{0,40}(?::=|=>|\?=|=(?!=)|:(?!:)|：)"""
    r"""(?:\*\*(?= ))?[ \t]{0,40}|>(?=[^<>\n]{1,200}</)|["']?\s{1,40}value(?:=|: ))"""
    r"""|(?:(?<=[A-Z])["'],| is:?| to| \|)? {1,4})""" + _VALUE
)
# The value has a later line to itself, perhaps in a block or a fence, and is no label or assignment.
_LABEL_ABOVE = _pattern(
    _NAME + r"""(?P<assigns>(?:["'`]|\*\*)? ?[:=](?:\*\*)? ?(?:[|>][+-]?|\\)?[ \t\r]{0,9}\n"""
    r"""\s{0,80}+(?:```\w{0,20}\r?\n\s{0,80}+)?+)(?=[^\s=:]{4,2000}+=*+["'`]?[,;]?[ \t\r]*+(?:\n|$))"""
    + _VALUE
)
# A word that ends its line or sentence, unlike a variable among arguments, and is no type, state or participle.
_LONE_WORD = _pattern(
    r"(?!(?i:string|number|integer|boolean|varchar|object|unknown|optional|missing|hidden|(?:in)?(?:valid|correct))\b)"
    r"[A-Za-z][a-z]{5,}+(?<![^e]ed)`?(?:[ \t\r]*+(?:\n|$)| ++#|\.(?:\s|$))"
)
_PASSWORD_NAME = _pattern(
    r"pass(?:w|phrase|code)|secret|[_.-](?:pass|pwd?)$|(?:pg|store|key|require)pass$", flags=re.I
)
_TOKEN_NAME = _pattern(
    r"token|credential|pwd|^(?:pass|pw)$|(?:api|access|private|secret|auth|master|signing|encryption|license|account)[_.-]?key",
    flags=re.I,
)
_NO_SECRET_NAME = _pattern(
    r"(?:pub(?:lic)?|publishable|cache|primary|foreign|sort|partition|idempotency|page|next|mon)[_.-]?(?:key|token)",
    r"(?:by|com)pass$|^(?:old)?pwd$|\wsig$",
    flags=re.I,
)


def _value_of(match: re.Match[str]) -> tuple[str, _Span]:
    if match["quoted"]:
        return match["quoted"], match.span("quoted")
    value = match["bare"].rstrip(".:)]}")  # these close the sentence or the call around it
    return value, (match.start("bare"), match.start("bare") + len(value))


def _labelled(match: re.Match[str]) -> _Span | None:
    value, span = _value_of(match)
    name = re.split(r"[^\w.-]", match.string[max(0, match.start() - 40) : match.end("name")], flags=re.ASCII)[
        -1
    ]
    if match.string[max(0, match.start() - 4) : match.end("name")].lower() == "api key":
        name = "api_key"
    if len(value) < 4 or _STANDS_IN.search(value) or _NO_SECRET_NAME.search(name):
        return None
    in_quotes, is_option = match["quote"] not in (None, "`"), name.startswith("-")
    assigned = match["assigns"] or is_option or (in_quotes and name.isupper())
    # Elsewhere a bare word may be a variable, a type or the next word of a sentence.
    literal = in_quotes or (match["assigns"] == "=" and (name.isupper() or is_option))
    if not literal and _is_code(value):
        return None
    if not _PASSWORD_NAME.search(name):
        found = _is_token(value) if _TOKEN_NAME.search(name) else assigned and _is_key(value)
    elif assigned and literal:
        found = _is_password(value)
    elif assigned or ("passw" in name.lower() and value[0].isalpha()):
        # After `=` or on a line of its own, a word is as likely to be code.
        is_word = (match["assigns"] or "").rstrip("* \t").endswith(":") and "secret" not in name.lower()
        is_word = is_word and bool(_LONE_WORD.match(match.string, span[0]))
        found = _is_password(value) and (is_word or _has_digits_or_signs(value) or _is_key(value, 12))
    else:
        found = _is_token(value)
    return span if found else None


def _is_code(value: str) -> bool:
    """A call, an attribute, or a variable such as `password2`."""
    if _EXPRESSION.match(value):
        return "(" in value or not _is_key(value)
    return bool(_SAYS_WHAT_IT_IS.search(value) and re.fullmatch(r"[A-Za-z_]+\d?", value))


_Judge = Callable[[re.Match[str]], _Span | None]


def _value_if(is_secret: Callable[[str], bool], command: str = "") -> _Judge:
    """With `command`, only where that stands shortly before, on the same line or one that is continued."""
    before = _pattern(rf"\b(?:{command})\b(?:[^\n|;&]|(?<=\\)\n|&(?=\w))*+$")

    def judge(match: re.Match[str]) -> _Span | None:
        if command and not before.search(match.string, max(0, match.start() - 300), match.start()):
            return None
        value, span = _value_of(match)
        return span if is_secret(value) else None

    return judge


def _group_if(is_secret: Callable[[str], bool]) -> _Judge:
    return lambda match: match.span(1) if is_secret(match[1]) else None


_PRIVATE_KEY = _pattern(
    r"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).){16,}+-----END[A-Z0-9 ]{0,50}-----|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{16,}+)++)",
    flags=re.DOTALL,
)
# Each pattern is tried where one of its keywords begins.
_RULES: tuple[tuple[tuple[bytes, ...], re.Pattern[str], _Judge], ...] = (
    (_NAME_STARTS, _LABEL, _labelled),
    (_NAME_STARTS, _LABEL_ABOVE, _labelled),
    ((b"-----begin",), _PRIVATE_KEY, re.Match.span),
    ((b"://",), _pattern(r"://[^\s/@:]{0,100}+:([^\s/\"'`]{1,200})@(?=[\w\[$<{])"), _group_if(_is_password)),
    ((b"://",), _pattern(r"://([\w-]{20,200}+)(?::x-oauth-basic)?@"), _group_if(_is_key)),
    (
        (b"bearer ", b"authorization"),
        _pattern(
            rf"""(?i:bearer +|authorization\\?["']?: *(?:\\?["']?(?:basic|token|bot|apikey) +)?){_VALUE}"""
        ),
        _value_if(_is_token),
    ),
    ((b"cookie: ",), _pattern(rf"(?i:cookie: )[\w.-]{{1,60}}={_VALUE}"), _value_if(_is_key)),
    (
        (b"identified ",),
        _pattern(rf"(?i:identified (?:with \w+ )?by )(?=['\"]){_VALUE}"),
        _value_if(_is_password),
    ),
    (
        (b" -u", b" --user"),
        _pattern(rf""" (?:-u|--user)[ =]?["']?[\w.@$-]{{0,100}}+:{_VALUE}"""),
        _value_if(_is_password, "curl"),
    ),
    ((b" -p",), _pattern(rf" -p{_VALUE}"), _value_if(_is_password, "mysql[a-z]*|mariadb")),
    ((b"sshpass -p",), _pattern(rf"sshpass -p ?{_VALUE}"), _value_if(_is_password)),
    (
        (b" -p ",),
        _pattern(rf" -p {_VALUE}"),
        _value_if(_is_password, "[a-z]+ login|mongo(?:sh|dump|restore)"),
    ),
    ((b" -a ",), _pattern(rf" -a {_VALUE}"), _value_if(_is_password, "redis-cli")),
)


def _by_context(text: str) -> Iterator[_Span]:
    lowered = text.encode("ascii", "replace").lower()  # unlike str.lower, it keeps every position
    for keywords, pattern, judge in _RULES:
        for keyword in keywords:
            at = lowered.find(keyword)
            while at >= 0:
                if (match := pattern.match(text, at)) and (span := judge(match)):
                    yield span
                    at = span[1] - 1
                elif match and match.lastgroup == "bare":
                    at = max(at, match.end() - 40)  # a long word is read once, but may end in the next label
                at = lowered.find(keyword, at + 1)
