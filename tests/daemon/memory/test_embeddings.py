import sys
from pathlib import Path

import numpy as np
import pytest

from repomaster.daemon.memory import encoder
from repomaster.daemon.models.embeddings import Embedder
from repomaster.shared.phrase import Phrase
from repomaster.shared.recall.vectors import Vectors, quantized
from support.histories import buried, chatter, exchange

FACT = "My puppy was sick, so we saw the vet."
PARAPHRASE = "Which dog needed an animal doctor?"
HISTORY = buried(*exchange(FACT), *exchange("odd \udc80 \0"), turns=10)


@pytest.fixture
def embedded(monkeypatch):
    """Every text that gets embedded."""
    seen = []
    embed = Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, text: seen.append(text) or embed(self, text))
    return seen


def test_a_paraphrase_is_found_and_a_restart_embeds_nothing_again(rig, embedded):
    assert FACT not in rig.context(HISTORY, PARAPHRASE, 1000).recalled
    rig.use_embeddings()
    rig.reindex(HISTORY)
    rig.restart()
    embedded.clear()
    assert FACT not in rig.context(HISTORY, PARAPHRASE, 1000).recalled  # it does not wait for the model
    rig.after_turn(HISTORY)
    assert FACT in rig.context(HISTORY, PARAPHRASE, 1000).recalled
    assert embedded == [PARAPHRASE]
    rig.set(embeddings=False)
    assert FACT not in rig.context(HISTORY, PARAPHRASE, 1000).recalled


def test_a_question_that_was_embedded_ahead_serves_that_question_alone(rig, embedded):
    rig.use_embeddings()
    rig.reindex(HISTORY)
    embedded.clear()
    rig.memory.expect(PARAPHRASE, rig.settings)
    assert FACT in rig.context(HISTORY, PARAPHRASE, 1000).recalled
    assert embedded == [PARAPHRASE]
    for question in ("What is a monad?", "And a functor?"):  # neither needs recall
        rig.memory.expect(question, rig.settings)
    assert FACT in rig.context(HISTORY, PARAPHRASE, 1000).recalled
    assert "And a functor?" not in embedded


def test_turns_are_embedded_in_the_background_once_each(rig, embedded):
    rig.use_embeddings()
    rig.turn(HISTORY, 1000)
    grown = HISTORY + chatter(2)
    rig.after_turn(grown)
    assert sorted(embedded) == sorted({message["content"] for message in grown})
    assert FACT in rig.context(grown, PARAPHRASE, 2000, slow=True).recalled
    assert rig.context(grown, "How do I reverse a list in Python?", 2000, slow=True).recalled == ""


def test_the_newest_text_is_embedded_first(rig, embedded):
    rig.use_embeddings()
    for name, year in (("a", 2021), ("b", 2024), ("c", 2022)):
        rig.write(name, chatter(8, seed=year, time=f"{year}-01-01T10:00:00"))
    rig.turn(exchange("Hello"))
    assert [text[1:5] for text in embedded if text[0] == "Q"] == ["2024"] * 8 + ["2022"] * 8 + ["2021"] * 8


def test_forgetting_embeds_only_the_redacted_message_and_recall_is_whole_at_once(rig, embedded):
    rig.use_embeddings()
    rig.reindex(HISTORY)
    embedded.clear()
    redacted = FACT.replace("so we", "[…]")
    history = [{**m, "content": m["content"].replace(FACT, redacted)} for m in HISTORY]
    rig.hold(history)
    rig.run(rig.indexer.forget(Phrase("so we")))
    assert embedded == [redacted]
    assert redacted in rig.recalled(PARAPHRASE, history, 1000)


def test_keywords_serve_where_onnxruntime_is_missing(rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    rig.set(embeddings=True)
    for _ in range(3):
        rig.turn(HISTORY)
    assert FACT in rig.context(HISTORY, "puppy").recalled
    rig.reindex()
    assert rig.notices == ["Only keywords are indexed. onnxruntime is not installed."]
    assert not Path(rig.paths.cache, "models").exists()


def test_a_failed_download_is_said_once_and_tried_again_only_later(rig, model, monkeypatch):
    attempts = []
    download = encoder.download
    monkeypatch.setattr(encoder, "download", lambda *args: attempts.append(args) or download(*args))
    rig.set(embeddings=True, network={"HF_ENDPOINT": model.root, "HF_HUB_OFFLINE": "1"})
    rig.turn(HISTORY)
    assert [notice.split()[0] for notice in rig.notices] == ["Downloading"]
    for _ in range(3):
        rig.turn(HISTORY)
    assert len(attempts) == 1
    assert len(rig.notices) == 2
    assert "keywords only" in rig.notices[1]
    assert FACT in rig.context(HISTORY, "puppy").recalled

    rig.reindex(HISTORY)
    assert len(attempts) == 2
    assert rig.notices[2].startswith("Only keywords are indexed. Cannot get")


def test_a_damaged_model_is_named(rig):
    folder = Path(rig.paths.cache, "models/Xenova--all-MiniLM-L6-v2")
    (folder / "onnx").mkdir(parents=True)
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        (folder / name).write_text("junk")
    rig.set(embeddings=True)
    rig.reindex(HISTORY)
    assert f"delete {folder}" in rig.notices[-1]


def test_the_shortlist_keeps_the_nearest_of_many_vectors():
    random = np.random.default_rng(0)
    values = random.normal(size=(9000, 384)) / 384**0.5
    vectors = Vectors()
    for ids in np.array_split(np.arange(9000), 7):
        vectors.put(ids, [quantized(value) for value in values[ids]])
    asked, allowed = (values[12] + values[8765]) / 2**0.5, np.ones(9000, bool)
    assert set(vectors.nearest(asked, allowed, 2)) == {12, 8765}
    assert vectors.cosines(asked, np.array([12]))[0] == pytest.approx(values[12] @ asked, abs=0.02)
    allowed[12] = False
    assert vectors.nearest(asked, allowed, 1) == [8765]


def test_a_clearly_general_question_is_not_searched_for_by_meaning_unless_it_has_a_known_name(
    rig, monkeypatch
):
    rig.use_embeddings()
    rig.write("old", buried(*exchange("Compress the logs with zlog42 --deep.")))
    rig.reindex()
    searches, nearest = [], Vectors.nearest
    monkeypatch.setattr(Vectors, "nearest", lambda *given: searches.append(1) or nearest(*given))
    assert rig.recalled("How do I unzip a tarball into another directory?") == ""
    assert not searches
    assert "zlog42 --deep" in rig.recalled("How do I unzip a tarball with zlog42?")
    rig.write("other", exchange("Bartholomew likes a tarball.") * 9)
    searches.clear()
    rig.recalled("How do I unzip a tarball for Bartholomew?")
    assert searches
