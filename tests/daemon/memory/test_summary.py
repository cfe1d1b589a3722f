import pytest

from support.histories import chatter, exchange, prose
from support.scripted import Hold, fail, say

HISTORY = exchange("Always use tabs.") + chatter(12)


@pytest.fixture(autouse=True)
def summaries_on(rig):
    rig.set(summaries=True)


def test_turns_that_left_the_window_are_summarized_and_the_summary_is_kept(rig, model):
    model.script("The user wants tabs.")
    rig.turn(HISTORY)
    (request,) = model.requests
    assert "User: Always use tabs." in request.text
    assert HISTORY[-1]["content"] not in request.text
    rig.restart()
    assert rig.context(HISTORY).summary == "Summary of the earlier conversation:\nThe user wants tabs."
    rig.set(summaries=False)
    assert rig.context(HISTORY).summary == ""


def test_each_step_builds_on_the_last(rig, model):
    model.script("FIRST", "SECOND")
    rig.turn(HISTORY)
    rig.turn(HISTORY + chatter(3, seed=4))
    assert "FIRST" in model.requests[1].text
    assert "Always use tabs." not in model.requests[1].text
    assert rig.context(HISTORY + chatter(3, seed=4)).summary.endswith("SECOND")


def test_a_big_import_costs_a_few_small_calls_and_one_a_turn(rig, model):
    imported = chatter(1000) + exchange("Look.", prose(40_000)) + chatter(2)
    counts = []
    for _ in range(7):
        rig.turn(imported)
        counts.append(len(model.requests))
    assert counts[:2] == [1, 2]
    assert counts[-1] == counts[-2] <= 4
    assert max(len(request.text) for request in model.requests) < 3000


def test_a_question_does_not_wait_for_the_summary_and_a_changed_history_drops_it(rig, model):
    hold = Hold(rest="Stale.")
    model.script(hold)
    rig.context(HISTORY)
    rig.after_turn(HISTORY, wait=False)
    rig.until(hold.started.is_set)
    assert rig.context(HISTORY[2:]).summary == ""
    hold.release.set()
    rig.until(lambda: not rig.indexer.jobs)
    assert rig.context(HISTORY[2:]).summary == ""


def test_a_stored_summary_goes_when_the_history_under_it_changes(rig):
    rig.turn(HISTORY)
    assert rig.context(HISTORY).summary
    assert not rig.context(HISTORY[2:]).summary


def test_closing_hangs_up_on_the_model(rig, model):
    hold = Hold()
    model.script(hold)
    rig.context(HISTORY)
    rig.after_turn(HISTORY, wait=False)
    rig.until(hold.started.is_set)
    rig.run(rig.indexer.close())
    rig.until(hold.hung_up.is_set)
    assert not rig.indexer.jobs


@pytest.mark.parametrize("step", [fail(401, "No."), say("The user", finish="length")])
def test_a_failed_summary_is_not_used_nor_tried_at_every_turn(rig, model, step):
    model.script(step)
    rig.turn(HISTORY)
    rig.turn(HISTORY)
    assert len(model.requests) == 1
    assert rig.context(HISTORY).summary == ""


def test_a_rambling_summary_is_cut_to_its_share(rig, model):
    model.script(say("Tabs. ", prose(500), finish="length"))
    rig.turn(HISTORY)
    summary = rig.context(HISTORY).summary
    assert "Tabs." in summary
    assert len(summary) <= 2000 // 8


def test_a_slow_model_sees_its_summary_change_only_when_the_window_steps(rig, model):
    model.script(*(f"Summary {number}." for number in range(30)))
    messages = chatter(24)
    seen = []
    for count in range(20, len(messages), 2):
        context = rig.context(messages[:count], "Go on", slow=True)
        seen.append((context.recent[0]["content"], context.summary))
        rig.after_turn(messages[: count + 2])
    windows = {first for first, _ in seen}
    assert len(set(seen)) == len(windows) > 2
    assert 2 <= len(model.requests) <= len(windows)
