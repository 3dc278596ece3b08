from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

from aide_daemon.registry.conversations import Conversations
from aide_daemon.registry.record import Conversation
from aide_daemon.store.database import Database
from aide_daemon.store.writer import Writer
from aide_daemon.turn.journal import Journal


async def test_outcomes_reach_the_disk_before_the_ledger_that_has_spent_them(tmp_path, monkeypatch):
    monkeypatch.setattr(Journal, "_announce_outcomes", lambda *_: None)
    with closing(Database(tmp_path / "state.db")) as database, closing(Writer()) as writer:
        conversations, conversation, seen = Conversations(database, writer), Conversation("c"), []

        def note_stored_ledger(_=None):
            seen.append(conversations._records.get("c").ledger)

        journal = Journal(conversations, None, SimpleNamespace(append=note_stored_ledger), writer, None, None)
        before, spent = conversation.ledger, replace(conversation.ledger, failure="spent")
        conversations.register(conversation)
        conversations.keep(conversation)
        await journal.learn(conversation, spent, ["an outcome"])
        note_stored_ledger()
    assert seen == [before, spent]
