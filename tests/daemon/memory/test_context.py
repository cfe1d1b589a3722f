import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repomaster.daemon.memory import Context
from repomaster.daemon.memory.context import Layout
from repomaster.daemon.models.protocol import ChatMessage, alternate
from repomaster.shared.messages import with_history
from support.histories import buried, chatter, exchange, prose


def test_a_history_that_fits_needs_no_cache_no_download_and_no_summary(rig, model):
    rig.set(embeddings=True, summaries=True)
    messages = chatter(5)
    assert rig.context(messages, "garden") == Context("", messages, "")
    rig.after_turn(messages)
    assert not rig.folder.parent.exists()
    assert rig.notices == model.requests == []


def test_recent_turns_are_native_and_older_ones_are_recalled(rig):
    messages = buried(*exchange("The vault code is 4711."))
    context = rig.context(messages, "What is the vault code?")
    assert context.recent == messages[-len(context.recent) :]
    assert context.recent[0]["role"] == "user"
    assert "User: The vault code is 4711.\nAssistant: Noted." in context.recalled
    assert messages[-2]["content"] not in context.recalled


def test_the_last_exchange_is_whole_while_it_fits_in_half_the_budget(rig):
    last = exchange("w" * 100, "z" * 900)
    assert rig.context(chatter(50) + last, "garden", 2000).recent == last


@pytest.mark.parametrize(("budget", "slow"), [(24_000, False), (4000, True)])
def test_the_window_moves_in_rare_steps(budget, slow):
    messages = chatter(400)
    starts = [Layout(budget, slow, True).start(messages[:count])[0] for count in range(200, 800, 2)]
    steps = sum(before != after for before, after in itertools.pairwise(starts))
    assert 0 < steps <= len(starts) // 8
    assert all(messages[start]["role"] == "user" for start in starts)


def test_a_slow_model_gets_only_what_clearly_matches(rig):
    messages = buried(*exchange("The vault code is 4711."))
    found = rig.context(messages, "What is the vault code?", 4000, slow=True)
    assert found.recalled == "User: The vault code is 4711.\nAssistant: Noted."
    assert rig.context(messages, "Write a limerick about a garden gnome", 4000, slow=True).recalled == ""


def test_a_slow_model_is_not_led_off_the_subject_by_an_old_follow_up(rig):
    messages = buried(
        *exchange("Show a tiny sample.", "A tiny sample of SQL."), *exchange("A pitfall: my cache.")
    )
    assert rig.context(messages, "Show a tiny sample", 4000, slow=True).recalled == ""
    assert rig.context(messages, "Any pitfall with it?", 4000, slow=True).recalled == ""
    assert "my cache" in rig.context(messages, "What was the pitfall with it?", 4000, slow=True).recalled


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("The locker code is 4711.", "Remind me of the locker code, I forgot it"),
        ("The wifi password is otter.", "The wifi password, what is it again?"),
        ("The gate PIN is 8052.", "I keep forgetting the gate PIN, can you give it to me?"),
        ("Dentist appointment on Friday.", "Dentist appointment: when is it?"),
    ],
)
def test_a_pronoun_keeps_recall_away_only_from_a_question_without_a_subject(rig, said, asked, slow):
    messages = buried(*exchange(said), *exchange("Explain tides.", "The Moon is why."))
    assert said in rig.recalled(asked, messages, slow=slow)
    assert (
        rig.recalled("Why is that?", messages, slow=slow)
        == rig.recalled("Explain it", messages, slow=slow)
        == ""
    )


def test_a_slow_model_keeps_the_long_answer_that_it_has_just_written(rig):
    last = exchange("Write it.", prose(320))
    assert rig.context(chatter(50) + last, "Shorter", 4000, slow=True).recent[-2:] == last


def test_a_slow_model_has_little_of_an_overlong_answer_to_read_again(rig):
    answer = prose(700)
    history = chatter(50) + exchange("Write it.", answer)
    sent = {
        rig.context(history, asked, 3000, slow=True).recent[-1]["content"]
        for asked in ("", answer[2500:2600])
    }
    [(cached, _, ending)] = (text.partition("[…]") for text in sent)
    assert answer.startswith(cached) and len(cached) > 1500
    assert answer.endswith(ending) and len(ending) == 150


messages = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["user", "assistant"]),
        "content": st.builds(
            str.__mul__, st.sampled_from(["a", "cat dog. ", "```\ncat\n"]), st.integers(1, 500)
        ),
    },
    optional={"time": st.sampled_from(["2024-01-01", "2023-05-05"]), "status": st.just("incomplete")},
)


@given(st.lists(messages, min_size=1, max_size=25), st.integers(1, 9000), st.booleans(), st.booleans())
def test_the_request_never_exceeds_the_budget(rig, history, budget, slow, alone):
    rig.write("other", history[::-1]).unlink() if alone else rig.write("other", history[::-1])
    context = rig.context(history, "Where is my cat?", budget, slow)
    question = with_history(context.recalled, "?") if context.recalled else "?"
    sent = alternate(
        [ChatMessage(m["role"], m["content"]) for m in context.recent] + [ChatMessage("user", question)]
    )
    assert sum(len(message.content) for message in sent) - 1 <= budget
    assert context.recent or budget < 100


def test_a_slow_model_gets_a_matching_code_block_though_it_is_large(rig):
    block = "```\nkeepalive_quota = 731\n" + "size = 4\n" * 120 + "```"
    messages = buried(*exchange("Explain.", f"{prose(900, 3)}\n{block}\n{prose(900, 4)}"), turns=16)
    messages += exchange("Long?", prose(400)) + chatter(1)
    assert block in rig.context(messages, "What was the keepalive quota?", 4000, slow=True).recalled
