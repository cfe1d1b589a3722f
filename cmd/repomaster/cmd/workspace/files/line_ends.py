"""The model sees and writes LF, whatever ends the lines of a file."""


def of(text: str) -> str:
    """The usual line end of a text."""
    if "\r" in text and "\n" not in text:
        return "\r"
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def to_lf(text: str) -> str:
    """A whole file's text. Beside any LF, a lone CR ends no line, as for git and compilers."""
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def from_lf(text: str, line_end: str) -> str:
    return text if line_end == "\n" else text.replace("\r\n", "\n").replace("\n", line_end)
