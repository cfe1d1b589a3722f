"""The public API of repomaster. Each name is imported on first use, so that the command starts at once."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# A wheel holds the package in one folder. A checkout spreads it over three, and only that needs pkgutil.
if not os.path.isdir(os.path.join(os.path.dirname(__file__), "cmd")):
    from pkgutil import extend_path

    __path__ = extend_path(__path__, __name__)

from repomaster.shared.version import VERSION

if TYPE_CHECKING:
    from repomaster.cmd.api import AutogenDeepSearchAgent, RepoMasterAgent
    from repomaster.shared.conversation import ConversationManager
    from repomaster.shared.errors import IncompleteAnswer, RepoMasterError
    from repomaster.shared.identity import get_user_id_for_cli
    from repomaster.shared.llm_config import get_llm_config
    from repomaster.shared.recall import optimize_execution

__version__ = VERSION
__all__ = [
    "AutogenDeepSearchAgent",
    "ConversationManager",
    "IncompleteAnswer",
    "RepoMasterAgent",
    "RepoMasterError",
    "get_llm_config",
    "get_user_id_for_cli",
    "optimize_execution",
]

_HOMES = {
    "AutogenDeepSearchAgent": "cmd.api",
    "ConversationManager": "shared.conversation",
    "IncompleteAnswer": "shared.errors",
    "RepoMasterAgent": "cmd.api",
    "RepoMasterError": "shared.errors",
    "get_llm_config": "shared.llm_config",
    "get_user_id_for_cli": "shared.identity",
    "optimize_execution": "shared.recall",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'repomaster' has no attribute {name!r}")
    return getattr(importlib.import_module(f"repomaster.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
