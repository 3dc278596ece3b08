import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aide_daemon.pool.pull import ensure_model
from tests.worker.tiny import ARCHITECTURES, Worker, ask, words, write_model

SYSTEM = words(400, seed=1)
FIRST, SECOND = words(200, seed=2), words(200, seed=3)


def files(folder):
    return sorted(folder.rglob("*.kv"))


def test_the_next_turn_reads_only_what_is_new(model, cold):
    worker = Worker(model)
    reply = worker.answer(ask(FIRST)).message.text
    request = ask(FIRST, reply, "and then")
    answer = worker.answer(request)
    assert answer.tokens == cold(model, request)
    assert answer.timings.prompt_n < 40
    assert answer.finish.usage.cached_tokens == answer.timings.cache_n > 200


@pytest.mark.parametrize("text", [FIRST, FIRST[:100] + SECOND, SECOND], ids=["retried", "edited", "other"])
def test_going_back_past_the_window_gives_the_same_tokens(model, cold, text):
    worker = Worker(model, slots=1)
    worker.answer(ask(FIRST, system=SYSTEM, max_tokens=600))
    answer = worker.answer(ask(text, system=SYSTEM))
    assert answer.tokens == cold(model, ask(text, system=SYSTEM))
    assert answer.timings.cache_n > len(SYSTEM)


def test_a_side_request_leaves_the_conversation_cached(model):
    worker = Worker(model)
    worker.answer(ask(FIRST, system=SYSTEM))
    worker.answer(ask("Give this a title"))
    assert worker.answer(ask(FIRST, system=SYSTEM)).timings.prompt_n <= 8


def test_a_restart_resumes_from_disk(model, cold, tmp_path):
    before = Worker(model, snapshots=tmp_path)
    reply = before.answer(ask(FIRST, system=SYSTEM)).message.text
    before.stop()
    for request, most_read in [
        (ask(FIRST, reply, "more", system=SYSTEM), 40),
        (ask(FIRST, system=SYSTEM, temperature=1, seed=2), 8),
        (ask(SECOND, system=SYSTEM), len(SECOND) + 20),
    ]:
        answer = Worker(model, snapshots=tmp_path).answer(request)
        assert answer.tokens == cold(model, request)
        assert answer.timings.prompt_n <= most_read
    assert all(path.stat().st_mode & 0o077 == 0 for path in files(tmp_path))


def test_a_conversation_pushed_out_of_the_cache_comes_back_from_disk(model, cold, tmp_path):
    worker = Worker(model, snapshots=tmp_path, context=1024, slots=1)
    requests = [ask(words(700, seed)) for seed in range(3)]
    for request in requests:
        worker.answer(request)
    answer = worker.answer(requests[0])
    assert answer.tokens == cold(model, requests[0])
    assert answer.timings.prompt_n <= 8


def test_a_growing_conversation_writes_only_its_new_pieces(llama, tmp_path):
    worker = Worker(llama, snapshots=tmp_path)
    reply = worker.answer(ask(SYSTEM)).message.text
    worker.stop()
    written = {path: path.stat().st_ino for path in files(tmp_path)}
    worker = Worker(llama, snapshots=tmp_path)
    worker.answer(ask(SYSTEM, reply, FIRST))
    worker.stop()
    kept = [path for path, inode in written.items() if path.exists() and path.stat().st_ino == inode]
    assert (len(written), len(kept), len(files(tmp_path))) == (4, 3, 6)


DAMAGE = {
    "truncated": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "zeroed": lambda data: data[:-3000] + bytes(2000) + data[-1000:],
    "bad header": lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_snapshot_costs_only_time(model, cold, tmp_path, damage):
    worker = Worker(model, snapshots=tmp_path)
    worker.answer(ask(SYSTEM))
    worker.stop()
    for path in files(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    worker = Worker(model, snapshots=tmp_path)
    answer = worker.answer(ask(SYSTEM))
    assert (answer.tokens, answer.timings.cache_n) == (cold(model, ask(SYSTEM)), 0)
    worker.stop()
    assert Worker(model, snapshots=tmp_path).answer(ask(SYSTEM)).timings.cache_n >= 128


def test_a_conversation_that_gave_no_numbers_is_not_saved(tmp_path):
    worker = Worker(write_model(tmp_path / "damaged.gguf", blur=float("nan")), snapshots=tmp_path)
    answer = worker.start(ask(SYSTEM))
    while not answer.generation.over:
        worker.engine.step()
    worker.stop()
    assert "not a number" in str(answer.error)
    assert files(tmp_path) == []


def test_pieces_that_changed_places_are_not_used(llama, cold, tmp_path):
    worker = Worker(llama, snapshots=tmp_path)
    worker.answer(ask(SYSTEM))
    worker.stop()
    paths = files(tmp_path)
    contents = [path.read_bytes() for path in paths]
    for path, data in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(data)
    answer = Worker(llama, snapshots=tmp_path).answer(ask(SYSTEM))
    assert (answer.tokens, answer.timings.cache_n) == (cold(llama, ask(SYSTEM)), 0)


def test_a_model_of_the_same_shape_does_not_take_the_snapshots(tmp_path):
    path = write_model(tmp_path / "model.gguf")
    worker = Worker(path, snapshots=tmp_path)
    worker.answer(ask(SYSTEM))
    worker.stop()
    write_model(tmp_path / "new.gguf", rope_base=500.0).replace(path)
    assert Worker(path, snapshots=tmp_path).answer(ask(SYSTEM)).timings.cache_n == 0


def test_snapshots_stay_within_the_budget_and_the_oldest_go_first(llama, tmp_path):
    newer_release = tmp_path / "v2" / "piece.kv2"
    newer_release.parent.mkdir()
    newer_release.write_bytes(bytes(10))
    options = {"snapshots": tmp_path, "snapshot_budget": 600_000}
    worker = Worker(llama, **options)
    for seed in range(5):
        worker.answer(ask(words(400, seed)))
    worker.stop()
    assert 400_000 < sum(path.stat().st_size for path in files(tmp_path)) <= 600_000
    worker = Worker(llama, **options)
    assert worker.answer(ask(words(400, 4))).timings.prompt_n == 1
    assert worker.answer(ask(words(400, 0))).timings.prompt_n > 390
    assert newer_release.exists()


def test_a_folder_that_cannot_be_written_costs_no_reply(llama, cold, tmp_path, caplog):
    worker = Worker(llama, snapshots=tmp_path / "gone", context=512)
    shutil.rmtree(tmp_path / "gone")
    (tmp_path / "gone").write_text("")
    for request in (ask(SYSTEM), ask(FIRST + SECOND)):
        assert worker.answer(request).tokens == cold(llama, request)
    assert "was not saved" in caplog.text


@settings(max_examples=25)
@given(
    st.sampled_from(ARCHITECTURES),
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 400), st.integers(0, 2), st.booleans()), max_size=6),
)
def test_no_order_of_requests_and_restarts_changes_a_reply(
    tiny_models, tmp_path_factory, architecture, steps
):
    model = tiny_models[architecture]
    options = {"snapshots": tmp_path_factory.mktemp("snapshots"), "context": 768, "slots": 2}
    worker = Worker(model, **options)
    for opening, cut, ending, restart in steps:
        if restart:
            worker.stop()
            worker = Worker(model, **options)
        request = ask(words(400, opening)[:cut] + words(100, 10 + ending), max_tokens=4)
        assert worker.answer(request).tokens == Worker(model, drafting=False).answer(request).tokens


@pytest.mark.real
def test_a_real_model_says_the_same_after_a_restore(tmp_path):
    model = ensure_model("smollm2-135m")
    request = ask("Count on: " + ", ".join(map(str, range(80))), temperature=0.7, seed=1)
    worker = Worker(model, snapshots=tmp_path)
    first = worker.answer(request)
    worker.stop()
    again = Worker(model, snapshots=tmp_path).answer(request)
    assert (again.tokens, again.timings.prompt_n) == (first.tokens, 1)
