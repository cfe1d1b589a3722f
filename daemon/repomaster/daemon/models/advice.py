"""A fault as one line for the user: its cause and the next step, and never a secret."""

import difflib
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from repomaster.daemon.models.faults import MAX_REPLY_SIZE, Fault, Kind
from repomaster.shared.config.providers import PROVIDERS
from repomaster.shared.messages import well_formed
from repomaster.shared.settings import ModelChoice

RETRY = "`repomaster retry` asks again"
_MAX_QUOTE = 300


def explain(fault: Fault, choice: ModelChoice, models: Sequence[str] = ()) -> str:
    """`models` is the server's own list, for a model that it does not know."""
    said = quote(fault, choice)
    who, where = choice.label, address(choice.base_url)
    known = PROVIDERS.get(choice.provider)
    url_setting = f"{known.prefix}_BASE_URL" if known else f"base_url in [providers.{choice.provider}]"
    url_setting = "OLLAMA_HOST" if choice.provider == "ollama" else url_setting
    match fault.kind:
        case Kind.BUSY if fault.wait >= 1:
            return f"{who} is not answering{said}; it asks for a wait of {fault.wait:.0f} s, then {RETRY}."
        case Kind.BUSY:
            return f"{who} is not answering{said}; wait a little, then {RETRY}."
        case Kind.DROPPED:
            return f"The answer was cut off: the connection to {who} ended early; {RETRY}."
        case Kind.STALLED:
            return f"The answer stalled: {who} sent nothing for {choice.timeout:g} s; {RETRY}."
        case Kind.UNREACHABLE if "CERTIFICATE" in fault.detail:
            return f"Cannot trust {where}{said}; set SSL_CERT_FILE to its authority's certificate."
        case Kind.UNREACHABLE:
            server = "`ollama serve`" if choice.provider == "ollama" else "the server"
            return f"Cannot connect to {where}{said}; check that {server} is running, and {url_setting}."
        case Kind.KEY:
            problem = "refused the API key" if choice.api_key else "wants an API key"
            variable = f"set {known.prefix}_API_KEY or " if known else ""
            return f"{where} {problem}{said}; {variable}run `repomaster keys set {choice.provider}`."
        case Kind.QUOTA:
            return f"The account for {who} is out of credit{said}; add some, or choose another model with -m."
        case Kind.SPENDING_CAP:
            return (
                f"The account for {who} has reached its spending cap{said}; "
                "raise the cap with the provider, or choose another model with -m."
            )
        case Kind.UNKNOWN_MODEL:
            return f"{where} has no model {choice.name!r}{said}; {_other_model(choice, models)}"
        case Kind.WRONG_ADDRESS:
            hint = ", which often ends in /v1" if _lacks_v1(choice) else ""
            return (
                f"{where} did not answer as a model server{said}; check any proxy, and {url_setting}{hint}."
            )
        case Kind.OVERFLOW:
            return (
                f"The prompt is too long for the context window of {who}{said}; send less, or change model."
            )
        case Kind.FILTERED:
            return f"The content filter of {who} stopped the answer{said}; rephrase, or add --new."
        case Kind.REJECTED if not fault.status and _lacks_v1(choice):  # some answer 200 at any path
            return f"{who} reported an error{said}; check {url_setting}, which often ends in /v1."
        case Kind.REJECTED if fault.status:
            return f"{who} refused the request{said}; change it or the model, or see `repomaster doctor`."
        case Kind.BAD_IMAGE:
            return f"{who} refused an image{said}; ask again with a smaller one, or in another format."
        case Kind.REJECTED:
            return f"{who} reported an error{said}; {RETRY}, and `repomaster doctor` shows the settings."
        case Kind.GARBLED:
            return f"The answer was cut off: {who} sent something unreadable{said}; {RETRY}."
        case Kind.OVERSIZE:
            return f"The answer was cut off: {who} sent more than {MAX_REPLY_SIZE >> 20} MiB; check {url_setting}."
        case Kind.CALL_IN_TEXT:
            return (
                f"{who} wrote a tool call as text, so nothing was run; {RETRY}. If it keeps doing so, "
                "turn on the server's tool-call parser, or set REPOMASTER_TOOLS=off."
            )
        case Kind.BLIND:
            return f"{who} cannot see images{said}; choose a model that can with -m."


def _lacks_v1(choice: ModelChoice) -> bool:
    """Whether the base URL may be a server's root, where its API is under /v1."""
    known = PROVIDERS.get(choice.provider)
    usually_has_it = not known or known.url.endswith("/v1")
    return usually_has_it and choice.api != "anthropic" and not address(choice.base_url).endswith("/v1")


def quote(fault: Fault, choice: ModelChoice) -> str:
    """The status and the server's words, in brackets after a space; or nothing."""
    text = re.sub(r"(?<=://)[^/@\s]*@", "", fault.detail)
    for secret in (choice.api_key, urlsplit(choice.base_url).password):
        if secret:
            text = _without(secret, text)
    text = " ".join("".join(c if c.isprintable() else " " for c in well_formed(text)).split()).rstrip(".")
    if len(text) > _MAX_QUOTE:
        text = f"{text[:_MAX_QUOTE]}..."
    parts = [part for part in (f"HTTP {fault.status}" if fault.status else "", text) if part]
    return f" ({': '.join(parts)})" if parts else ""


def _without(secret: str, text: str) -> str:
    if len(secret) < 8:  # a placeholder such as "x" must not eat the letters of other words
        return re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[key]", text)
    # A server may echo a key cut short, masked in the middle, or escaped.
    pieces = {secret[start : start + 8] for start in range(len(secret) - 7)}
    return re.sub(
        r"[^\s'\"]+",
        lambda word: "[key]" if any(piece in word[0] for piece in pieces) else word[0],
        text.replace(secret, "[key]")[: 4 * _MAX_QUOTE],
    )


def address(url: str) -> str:
    """A URL without the parts that can hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def _other_model(choice: ModelChoice, models: Sequence[str]) -> str:
    names = [name for name in models if name != choice.name and name.isprintable()]
    if nearest := difflib.get_close_matches(choice.name, names, n=1, cutoff=0.5):
        return f"did you mean {choice.provider}:{nearest[0]}?"
    step = "choose another with -m or REPOMASTER_MODEL"
    if choice.provider == "ollama":
        step = f"run `ollama pull {choice.name}`, or {step}"
    return f"{step} (it has {', '.join(names[:5])})." if names else f"{step}."
