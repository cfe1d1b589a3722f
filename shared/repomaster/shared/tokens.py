"""Token counts, in words."""

from collections.abc import Mapping


def describe_usage(usage: Mapping[str, int]) -> str:
    cached = usage["cached_tokens"]
    return f"{usage['input_tokens']:,} tokens in ({cached:,} cached), {usage['output_tokens']:,} out"


def describe_window(window: Mapping[str, int]) -> str:
    if not window["size"]:
        return f"{window['used']:,} tokens in the window"
    return f"window {100 * window['used'] // window['size']}% full"
