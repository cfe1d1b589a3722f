"""`@path` in a chat message or in a file of rules."""

import os
import re

_CODE = re.compile(r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))""")
_AFTER_NAME = re.compile(r"(?::[\d:-]{1,20})?[.,;:!?)]{0,9}\Z")  # line numbers and punctuation


def mentioned_files(text: str, folder: str) -> dict[str, str]:
    """The paths that exist, by the names that the text gives them. Code, such as a decorator, names none."""
    found = {}
    for quoted, bare in _MENTION.findall(_CODE.sub(" ", text).replace("\0", "")):
        word = quoted or bare.replace("\\ ", " ")
        for name in (word, _AFTER_NAME.sub("", word)):
            path = os.path.normpath(os.path.join(folder, os.path.expanduser(name)))
            # "@." and "@/" are punctuation far more often than a wish to send a whole tree.
            if name.strip("./~") and os.path.exists(path):
                found[name] = path
                break
    return found
