"""The verdict on how a reply ended: nothing that is cut, filtered or empty passes as an answer."""

from repomaster.daemon.models.advice import RETRY, quote
from repomaster.daemon.models.faults import Fault, Kind, from_error
from repomaster.daemon.models.formats.draft import Draft
from repomaster.daemon.models.protocol import ChatMessage, ModelError, Prompt
from repomaster.daemon.models.windows import prompt_size
from repomaster.shared.settings import ModelChoice

_FITS_ANY_WINDOW = 4000  # characters

_LENGTH = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
_FILTERED = {"content_filter", "refusal", "safety", "recitation", "prohibited_content", "blocklist", "spii"}
_CALLED = {"tool_calls", "tool_call", "tool_use", "function_call"}
_COMPLETE = {"", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"}


def whole_message(draft: Draft, prompt: Prompt, choice: ModelChoice) -> ChatMessage:
    """The draft's message, or a Fault or a ModelError."""
    finish = draft.finish.lower()
    if finish in _LENGTH:
        what = "was cut off" if draft.shown else "is missing"
        step = 'raise max_tokens if it is set, or ask it to "continue"'
        raise ModelError(f"The answer {what}: {choice.label} reached its length limit; {step}.")
    if finish.partition(":")[0] in _FILTERED:
        raise Fault(Kind.FILTERED)
    if finish not in _COMPLETE | _CALLED:
        reason = quote(Fault(Kind.REJECTED, draft.finish), choice)
        raise ModelError(f"The answer was cut off: {choice.label} stopped early{reason}; {RETRY}.")
    message = draft.message()
    empty = not (message.content or message.tool_calls)
    if empty and not finish and not draft.reasoned:
        if draft.unknown_event:
            raise from_error(draft.unknown_event)
        if prompt_size(prompt) > _FITS_ANY_WINDOW:
            raise Fault(Kind.OVERFLOW, "it sent an empty stream")  # as LM Studio does
    if not draft.ended and (draft.reasoned or not empty):
        raise Fault(Kind.DROPPED)
    if finish in _CALLED and prompt.tools and not message.tool_calls:
        raise Fault(Kind.GARBLED, "it announced a tool call and sent none")
    if empty:
        raise ModelError(f"{choice.label} sent an empty answer; {RETRY}.")
    return message
