import asyncio
import threading
from contextlib import closing

from aide_daemon.store.writer import BACKLOG, Writer


async def test_a_caller_waits_only_once_writes_have_piled_up():
    disk, written = threading.Event(), []
    with closing(Writer()) as writer:
        try:
            for _ in range(BACKLOG):
                writer.later(disk.wait)
            await writer.keep_pace()

            writer.later(lambda: written.append("last"))
            waiting = asyncio.create_task(writer.keep_pace())
            await asyncio.sleep(0)
            assert not waiting.done()
        finally:
            disk.set()
        await waiting
        assert written == ["last"]


async def test_gathered_items_share_one_write_which_keeps_its_place_in_the_order():
    written = []

    def stage(items):
        return lambda: written.append(items)

    with closing(Writer()) as writer:
        writer.gather(stage, 1)
        writer.gather(stage, 2, 3)
        writer.later(lambda: written.append("later"))
        writer.gather(stage, 4)
        assert await writer.now(written.copy) == [[1, 2, 3], "later", [4]]
        writer.gather(stage, 5)
    assert written[3:] == [[5]]


async def test_gathered_items_are_written_with_no_further_call():
    written = threading.Event()
    with closing(Writer()) as writer:
        writer.gather(lambda items: written.set, 1)
        assert await asyncio.to_thread(written.wait, 30)
