"""Finding the conversation that a request belongs to, and keeping it across restarts."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from aide_daemon.conversation.identity import History, Mark, Relation
from aide_daemon.errors import NotFound
from aide_daemon.registry.record import Conversation, Exchange
from aide_daemon.routing.phases import Phase
from aide_daemon.routing.situation import Memory
from aide_daemon.routing.turns import is_compacted
from aide_daemon.store.database import Database, Series, Table
from aide_daemon.store.writer import Write, Writer

MOST_CONVERSATIONS = 2000
_QUOTED_AMONG = 20  # a summary comes right after the turn that it sums up


class Conversations:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._records = Table(database, "conversations", Conversation)
        self._exchanges = Series(database, "exchanges", Exchange)
        self._database = database
        self._writer = writer
        self._by_id: dict[str, Conversation] = {}  # oldest first
        self._by_key: defaultdict[str, set[str]] = defaultdict(set)
        self._keys: dict[str, set[str]] = {}
        for conversation in sorted(self._records.all().values(), key=lambda record: record.updated):
            self._index(conversation)

    def __iter__(self) -> Iterator[Conversation]:
        """Newest first."""
        return reversed(self._by_id.values())

    def get(self, name: str) -> Conversation:
        if name not in self._by_id:
            raise NotFound(f"There is no conversation {name!r}. Each reply names its own in a header.")
        return self._by_id[name]

    def recognise(self, history: History, name: str | None) -> Conversation:
        """The conversation that this history goes on with, or a new one, not yet kept."""
        return self._named(history, name) if name else self._unnamed(history) or Conversation(_new_id())

    def parent_of(self, history: History, name: str | None) -> Conversation | None:
        """Whose side request this is. It moves nothing."""
        if name:
            return self._by_id.get(name)
        return next(iter(self._nearest(history)), None) or self._rewritten(history) or self._quoted(history)

    def register(self, conversation: Conversation) -> None:
        """Makes it the newest, known by the requests on its trail."""
        conversation.updated = time.time()
        self._index(conversation)
        if len(self._by_id) > MOST_CONVERSATIONS:
            self._delete(next(iter(self._by_id)))

    def keep(self, conversation: Conversation, exchange: Exchange | None = None) -> None:
        """Stores it in a moment, as it is by then."""
        if self._is_registered(conversation):
            self.register(conversation)
            self._writer.gather(self._staged, (conversation, exchange))

    async def keep_now(self, conversation: Conversation) -> None:
        if self._is_registered(conversation):
            self.register(conversation)
            await self._writer.now(self._records.staged(conversation.id, conversation))

    async def exchanges(self, conversation: Conversation) -> list[Exchange]:
        return await self._writer.now(partial(self._exchanges.all, conversation.id))

    async def delete_before(self, moment: float) -> int:
        old = [conversation for conversation in self if conversation.updated < moment]
        for conversation in old:
            self._delete(conversation.id)
        return await self._writer.now(lambda: len(old))

    def _staged(self, kept: list[tuple[Conversation, Exchange | None]]) -> Write:
        latest = {conversation.id: conversation for conversation, _ in kept}
        puts = [self._records.staged(name, conversation) for name, conversation in latest.items()]
        puts += [self._exchanges.staged(owner.id, turn.index, turn) for owner, turn in kept if turn]
        return partial(self._database.put_all, puts)

    def _is_registered(self, conversation: Conversation) -> bool:
        """A reply may outlast its conversation: that was deleted, or a retry or an edit replaced it."""
        return self._by_id.get(conversation.id) is conversation

    def _named(self, history: History, name: str) -> Conversation:
        known = self._by_id.get(name)
        if known and known.trail.has_subagent(history) and not is_compacted(history.messages):
            name = f"{name}~{history.opening[:8]}"
            known = self._by_id.get(name)
        return known or Conversation(name, named=True)

    def _unnamed(self, history: History) -> Conversation | None:
        related = [(found, *how) for found in self._nearest(history) if (how := found.trail.relate(history))]
        if related:
            # The one that gave the reply that follows the shared beginning.
            found, relation, mark = max(
                related, key=lambda r: (r[2].was_answered_by(history), r[1] is Relation.CONTINUES)
            )
            if relation is Relation.CONTINUES:
                return found if not history.is_opening else self._reopened(found)
        if history.is_opening and not is_compacted(history.messages):
            return None
        if moved := self._rewritten(history) or (is_compacted(history.messages) and self._quoted(history)):
            return moved
        if not related:
            return None
        if relation is Relation.FORKS:
            return _as_of(mark, Conversation(_new_id(), engine=mark.engine))
        return _as_of(mark, replace(found, trail=found.trail.rewound(mark)))

    def _reopened(self, found: Conversation) -> Conversation | None:
        """The same first request again: a retry is routed afresh under its old id."""
        if not found.trail.is_retry(time.time()):
            return None
        if found.pending_gate or found.engine is None:
            return found
        return replace(found, memory=Memory(), engine=None)

    def _rewritten(self, history: History) -> Conversation | None:
        having = (found for key in history.exchanges for found in self._having(key))
        return next(having, None)

    def _quoted(self, history: History) -> Conversation | None:
        recent = (found for found, _ in zip(self, range(_QUOTED_AMONG), strict=False) if not found.named)
        return next((found for found in recent if found.trail.is_quoted_in(history.messages[:6])), None)

    def _nearest(self, history: History) -> list[Conversation]:
        """Those that share the longest beginning with the history."""
        return self._having(next((key for key in reversed(history.prefixes) if key in self._by_key), ""))

    def _having(self, key: str) -> list[Conversation]:
        found = (self._by_id[name] for name in self._by_key.get(key, ()))
        return sorted(found, key=lambda conversation: -conversation.updated)

    def _index(self, conversation: Conversation) -> None:
        self._unindex(conversation.id)
        self._by_id[conversation.id] = conversation
        self._keys[conversation.id] = set() if conversation.named else conversation.trail.keys()
        for key in self._keys[conversation.id]:
            self._by_key[key].add(conversation.id)

    def _unindex(self, name: str) -> None:
        self._by_id.pop(name, None)
        for key in self._keys.pop(name, ()):
            self._by_key[key].discard(name)
            if not self._by_key[key]:
                del self._by_key[key]

    def _delete(self, name: str) -> None:
        self._unindex(name)
        self._writer.later(partial(self._records.delete, name))
        self._writer.later(partial(self._exchanges.delete, name))


def _as_of(mark: Mark, conversation: Conversation) -> Conversation:
    phase = Phase(mark.phase)
    conversation.memory = Memory(phase=phase, task_phase=phase, due=mark.engine, due_phase=phase)
    return conversation


def _new_id() -> str:
    return f"c-{secrets.token_hex(6)}"
