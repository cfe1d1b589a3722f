"""A slow model's recall for a question with a pronoun, which may or may not point at the last answer."""

import pytest

from support.histories import buried, exchange

FACTS = {
    "Remind me of the locker code, I forgot it": "The locker code is 5819.",
    "The wifi password, what is it again?": "The wifi password is heliotrope.",
    "I keep forgetting the gate PIN, can you give it to me?": "The gate PIN is 7302.",
    "Dentist appointment: when is it?": "The dentist appointment is on Friday.",
    "I need the spare keys. Who has them?": "The spare keys are with the caretaker.",
}
REQUESTS = ["Write a unit test for the parser.", "Explain the error messages.", "Why is the build slow?"]
FOLLOW_UPS = ["Write a unit test for it", "Why is that?", "Explain it", "Is it slow?"]


@pytest.mark.parametrize("embeddings", [False, True])
def test_a_question_that_names_its_subject_recalls_it_and_a_follow_up_recalls_nothing(rig, embeddings):
    messages = buried(*(message for text in (*FACTS.values(), *REQUESTS) for message in exchange(text)))
    if embeddings:
        rig.use_embeddings()
    rig.reindex(messages)

    def recalled(question):
        return rig.recalled(question, messages, slow=True)

    assert [question for question, fact in FACTS.items() if fact not in recalled(question)] == []
    assert [question for question in FOLLOW_UPS if recalled(question)] == []
