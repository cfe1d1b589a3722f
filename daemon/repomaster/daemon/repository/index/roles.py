"""What a file is for, judged by the conventions of its path."""

import re
from enum import IntEnum
from functools import lru_cache

from repomaster.daemon.repository.parsing.languages import language_of


class Role(IntEnum):
    SOURCE = 0
    TEST = 1
    DOCUMENT = 2  # prose and examples
    DATA = 3  # settings, templates, anything else
    DERIVED = 4  # vendored, generated, translated, or a record of past changes


_DERIVED = re.compile(
    r"(^|/)(_?vendor(ed)?|third[_-]?party|site-packages|dist|[^/]+\.egg-info)/"
    r"|(\.pot?|\.snap|\.pb\.(go|cc|h)|_pb2\.py|(^|/)pkg-info)$"
)
_HISTORY = re.compile(r"(^|/)(releases?|release[_-]?notes|whats-?new|change(s|log)|history|news)(/|\.|$)")
_TEST = re.compile(
    r"(^|/)(tests|testing|__tests__|testdata|spec|e2e)/|^test/|/src/test/|^src/test/"
    r"|(^|/)(test_[^/]*|tests\.\w+|conftest\.py)$|[_.](test|spec|unittest)\.\w+$"
)
# Below `src/`, a folder named `example` is a package, as in Java's `com/example`.
_DOCUMENT = re.compile(
    r"^((?!src/)[^/]+/)*(docs?|examples?|samples|benchmarks?|benches)/|\.(md|mdx|rst|txt|adoc|ipynb)$|(^|/)readme$"
)
_OTHER_CODE = re.compile(
    r"\.(sh|bash|rb|php|cs|kt|kts|scala|swift|m|mm|lua|pl|pm|r|jl|ex|exs|erl|hs|ml|clj|dart|zig|vue|svelte|sql"
    r"|pyx|cu|proto|f90)$"
)


@lru_cache(maxsize=2**16)
def role_of(path: str) -> Role:
    path = path.lower()
    is_code = language_of(path) is not None or _OTHER_CODE.search(path) is not None
    if _DERIVED.search(path) or (not is_code and _HISTORY.search(path)):
        return Role.DERIVED
    if _TEST.search(path):
        return Role.TEST
    if _DOCUMENT.search(path) and not path.endswith(("cmakelists.txt", "requirements.txt")):
        return Role.DOCUMENT
    return Role.SOURCE if is_code else Role.DATA
