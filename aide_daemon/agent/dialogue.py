"""What is said to the engine in one task: the opening message, each request, and each fresh start."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

from aide_daemon.agent import prompts
from aide_daemon.agent.blocks import Block, find_blocks
from aide_daemon.agent.brief import Brief
from aide_daemon.agent.circles import goes_in_circles
from aide_daemon.agent.client import Engine
from aide_daemon.agent.desk import Desk, Repeated
from aide_daemon.agent.edits import Unchanged, Unread, closed_by_stop
from aide_daemon.agent.exchange import Exchange, Reply
from aide_daemon.agent.guidance import lead_in, stops
from aide_daemon.agent.history import Document
from aide_daemon.agent.retries import WIDEN_AFTER, Retry, choose_retry, remaining_work, temperature
from aide_daemon.agent.settings import EditFormat
from aide_daemon.agent.steps import Noted
from aide_daemon.agent.task import Task
from aide_daemon.agent.textfile import Refusal
from aide_daemon.agent.tools import TOOLS
from aide_daemon.conversation.events import FinishReason
from aide_daemon.conversation.messages import Message, Speaker
from aide_daemon.conversation.request import ChatRequest, Sampling
from aide_daemon.errors import ContextOverflow

PREDICTED = 5  # earlier attempts that an engine may draft from
THOUGHT_TOO_LONG = "The model's thinking used up the reply. Asking again, with more room."
OUTGREW = "The conversation outgrew the context. Going on from your messages and the files."


@dataclass(frozen=True)
class Opening:
    """Where a fresh start goes back to: just before the message that asks for the work."""

    length: int
    documents: dict[str, Document]
    brief: Brief
    words: str
    failure: str


class Dialogue:
    brief: Brief

    def __init__(self, exchange: Exchange, desk: Desk) -> None:
        self._exchange, self._desk, self._history = exchange, desk, desk.history
        self._tries = 0  # failed ones, of the engine that is at work
        self._repeats = 0  # among them, sampled ones that brought nothing new
        self._attempts: list[str] = []  # newest first: the next will probably resemble them
        self._stops_early = True
        self._needs_room = False
        self._user_spoke = False

    async def open(self, task: Task, words: str) -> None:
        """Adds the user's message, behind the files that it is about."""
        if not self._history.messages:
            self._history.add(Speaker.SYSTEM, prompts.SYSTEM)
        self._exchange.wants_capable = False
        engine = await self._due_engine(words)
        if engine.is_guided and (task.wants_prose or not task.gate):
            # A weak engine is worth a try only where a gate will catch its mistakes.
            self._exchange.wants_capable = True
            engine = await self._due_engine(words)
        self.brief = await self._desk.prepare(task, engine)
        await self._begin(words, "" if task.answered else self._desk.failure_news())

    async def ask(self) -> Reply:
        try:
            reply = await self._send()
        except ContextOverflow:
            await self._shrink()
            reply = await self._send()
        self._user_spoke = False
        if reply.finish.reason is FinishReason.LENGTH:
            if reply.message.thinking and not self._needs_room:
                self._desk.operator.show(Noted(THOUGHT_TOO_LONG))
                self._needs_room = True
                return await self.ask()
            self._needs_room |= not goes_in_circles(reply.message.text)
        self._history.messages.append(reply.message)
        if not self.brief.task.wants_prose:
            self._attempts.insert(0, reply.message.text)
        return reply

    async def apply(self, reply: Reply) -> None:
        """Makes the edits in its text, or raises Refusal."""
        blocks = self._blocks(reply)
        try:
            changes = await self._desk.edit(blocks, self.brief)
        except Refusal:
            # A model that talks first may have quoted the old code, and been stopped before the new.
            self._stops_early &= not blocks or (blocks[-1].closed and not blocks[0].lead.endswith((".", ":")))
            raise
        if len(changes) == 1 and not any(block.name for block in blocks):
            # The router knows an edit by the file name above it.
            self._rewrite_reply(self._history.messages[-1].text.replace("```", f"{changes[0].path}\n```", 1))

    async def try_again(self, feedback: str, refusal: Refusal | None) -> None:
        """Adds the message that asks for another attempt. With no refusal, it was the gate that failed."""
        if refusal is None and await self._move_on():
            return
        engine = await self._due_engine(feedback)
        repeats = isinstance(refusal, Repeated) or (isinstance(refusal, Unchanged) and refusal.has_code)
        if engine.id == self.brief.engine.id:
            self._repeats += repeats and self._tries > 0
            self._tries += 1
        else:
            self._tries, self._repeats, self._needs_room, self._stops_early = 0, 0, False, True
        retry = choose_retry(replace(self.brief, engine=engine), self._tries, self._desk.failure, repeats)
        if retry is Retry.DISCUSSED or isinstance(refusal, Unread) or not self._may_start_over:
            widen = self._tries >= WIDEN_AFTER and not engine.is_guided
            self.brief = await self._desk.refresh(replace(self.brief, engine=engine), widen)
            files = await self._desk.attach(self.brief, afresh=self._exchange.switched)
            self._history.add(Speaker.USER, prompts.paragraphs(feedback, files, self.brief.reminder))
        else:
            await self._start_over(engine, retry)

    async def _begin(self, words: str, failure: str) -> None:
        history, self._tries = self._history, 0
        self._opening = Opening(len(history.messages), dict(history.documents), self.brief, words, failure)
        await self._state_task()

    async def _state_task(self) -> None:
        files = await self._desk.attach(self.brief, afresh=True)
        output, words = prompts.gate_output(self._opening.failure), self._opening.words
        self._history.add(Speaker.USER, prompts.paragraphs(files, output, words, self.brief.reminder))
        self._user_spoke = True

    @property
    def _may_start_over(self) -> bool:
        """Not after work with tools, nor after a word from the user: neither may be forgotten."""
        since = self._history.messages[self._opening.length :]
        return not self._desk.was_overruled and not any(message.calls for message in since)

    async def _start_over(self, engine: Engine, retry: Retry) -> None:
        self._desk.set_edits_aside()
        del self._history.messages[self._opening.length :]
        self._history.documents = dict(self._opening.documents)
        # The first complaint stays, so that the next start reads the same.
        failure = self._opening.failure or self._desk.failure
        if retry is Retry.AFRESH and not self._opening.brief.failure:
            failure = ""
        brief = self._opening.brief.knowing(self._desk.failure)
        self._opening = replace(self._opening, brief=brief, failure=failure)
        self.brief = await self._desk.refresh(replace(brief, engine=engine), retry is Retry.WIDE)
        await self._state_task()

    async def _move_on(self) -> bool:
        """Keeps an edit that has done its part, and turns to what the gate complains of now."""
        if not self.brief.engine.is_guided:
            return False
        failure, gate = self._desk.failure, self.brief.task.gate
        tasks = [self.brief.task, *(Task(text, gate) for text in reversed(self._history.tasks))]
        if not (task := await asyncio.to_thread(remaining_work, self.brief, failure, tasks)):
            return False
        await self._desk.keep_edits()
        brief = replace(self.brief, task=task, engine=await self._due_engine(task.text), failure=failure)
        self.brief = await self._desk.refresh(brief, widen=False)
        await self._begin(task.text, failure)
        return True

    async def _shrink(self) -> None:
        """Keeps what the user said, and the files as they are now."""
        self._desk.operator.show(Noted(OUTGREW))
        self._history.documents.clear()
        self.brief = await self._desk.refresh(self.brief, widen=False)
        del self._history.messages[1:]
        await self._begin(prompts.recap(self._history.tasks), self._desk.failure)

    async def _due_engine(self, words: str) -> Engine:
        messages = (*self._history.messages, Message.of(Speaker.USER, words))
        return await self._exchange.due_engine(ChatRequest(messages))

    async def _send(self) -> Reply:
        brief, request = self.brief, await asyncio.to_thread(self._request)
        is_lost = partial(goes_in_circles, copied=[file.text for file in brief.targets])
        return await self._exchange.reply(
            request, self._user_spoke, lead_in(brief), is_lost if brief.engine.is_guided else None
        )

    def _request(self) -> ChatRequest:
        brief, seed, messages = self.brief, self._desk.settings.seed, tuple(self._history.messages)
        sampling = Sampling(
            max_tokens=brief.more_tokens if self._needs_room else brief.max_tokens,
            temperature=temperature(self._tries, self._repeats),
            seed=None if seed is None else seed + self._tries,
            stop=self._stops,
            reasoning_effort="none" if brief.engine.is_guided else None,  # a begun reply is past thinking
        )
        if brief.edit_format is EditFormat.TOOLS and not brief.task.wants_prose:
            return ChatRequest(messages, tools=TOOLS, sampling=sampling)
        prediction = "\n".join(self._attempts[:PREDICTED]).removeprefix(lead_in(brief))
        return ChatRequest(
            messages,
            sampling=sampling,
            prediction=prediction if brief.engine.is_guided and prediction else None,
        )

    @property
    def _stops(self) -> tuple[str, ...]:
        return stops(self.brief) if self._stops_early else ()

    def _blocks(self, reply: Reply) -> list[Block]:
        """A stop sequence takes the closing fence with it."""
        text = reply.message.text
        blocks = find_blocks(text)
        may_be_stopped = self._stops and (self.brief.engine.is_guided or text.endswith("\n"))
        if blocks and not blocks[-1].closed and may_be_stopped:
            texts = [] if reply.finish.stop_sequence else [file.text for file in self.brief.targets]
            blocks[-1] = closed_by_stop(blocks[-1], texts)
            self._rewrite_reply(text.removesuffix("\n") + "\n```" * blocks[-1].closed)
        return blocks

    def _rewrite_reply(self, text: str) -> None:
        self._history.messages[-1] = Message.of(Speaker.ASSISTANT, text)
