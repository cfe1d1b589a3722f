"""What one turn remembers: its context, the model's own lookups, and the upkeep after it."""

from collections.abc import Coroutine

from repomaster.daemon.conversations import Conversation, Conversations
from repomaster.daemon.memory import Context, Memories
from repomaster.daemon.models.protocol import Model
from repomaster.shared.messages import Message
from repomaster.shared.protocol.turn import Ask
from repomaster.shared.report import Reporter


class Recollection:
    """Without a conversation, as with --no-history, nothing is remembered."""

    def __init__(
        self,
        request: Ask,
        conversation: Conversation | None,
        conversations: Conversations,
        memories: Memories,
    ) -> None:
        self._request, self._conversation = request, conversation
        self._conversations, self._memories = conversations, memories

    async def context(
        self, earlier: list[Message], question: str, budget: int, model: Model, reporter: Reporter
    ) -> Context:
        """What to send of the history, in `budget` characters. `earlier` does not hold the question."""
        if self._conversation is None or not earlier or budget <= 0:
            return Context("", [], "")
        settings = self._request.settings
        return await self._conversation.memory.context(
            earlier, question, budget, settings, reporter, steady=model.policy.keep_prompt_prefix
        )

    def after_turn(self, messages: list[Message], model: Model, reporter: Reporter) -> None:
        """Start to bring the index and the summary up to date."""
        if self._conversation:
            self._conversation.memory.after_turn(messages, self._request.settings, model, reporter)

    def read_ahead(self, work: Coroutine[None, None, None]) -> None:
        """Run work that lays out the next context. The summary waits for it."""
        if self._conversation:
            self._conversation.memory.read_ahead(work)
        else:
            work.close()
