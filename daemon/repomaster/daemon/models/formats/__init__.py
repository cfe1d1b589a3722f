"""The wire formats. Each words a prompt as a request, and reads the reply's events into a draft."""

from repomaster.daemon.models.formats.chat import CHAT
from repomaster.daemon.models.formats.messages import MESSAGES
from repomaster.daemon.models.formats.ollama import OLLAMA
from repomaster.daemon.models.formats.responses import RESPONSES

FORMATS = {"chat": CHAT, "responses": RESPONSES, "anthropic": MESSAGES, "ollama": OLLAMA}
