"""Who asks, which decides the conversations that may be recalled."""

from collections.abc import Set
from dataclasses import dataclass

from repomaster.shared.naming import Address

LOCAL_PROVIDERS = ("local", "ollama")


@dataclass(frozen=True)
class Audience:
    user_id: str
    own: Address | None = None  # the conversation that asks; it always sees itself
    reach: str = "all"  # or project, name or conversation
    project: str = ""
    private: Set[Address] = frozenset()
    sees_local: bool = True  # conversations that were held only with local models

    def may_reach(self, address: Address) -> bool:
        """Whether another conversation could be in scope, as far as its address tells."""
        if address == self.own or address.user_id != self.user_id or address in self.private:
            return False
        if self.reach == "name":
            return self.own is not None and address.name == self.own.name
        return self.reach != "conversation"
