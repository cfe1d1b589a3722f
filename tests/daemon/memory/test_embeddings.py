from pathlib import Path

import numpy as np
import pytest

from repomaster.daemon.memory import encoder
from repomaster.daemon.memory.vectors import Vectors, to_bytes
from repomaster.daemon.models.embeddings import Embedder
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


def test_a_paraphrase_is_found_even_by_the_first_question_after_a_restart(rig, embedded, monkeypatch):
    monkeypatch.setattr("repomaster.daemon.memory.memory._LOADING_SECONDS", 100)
    assert FACT not in rig.context(HISTORY, PARAPHRASE, 1000).recalled
    rig.use_embeddings()
    rig.reindex(HISTORY)
    rig.restart()
    embedded.clear()
    assert FACT in rig.context(HISTORY, PARAPHRASE, 1000).recalled
    assert embedded == [PARAPHRASE]
    rig.set(embeddings=False)
    assert FACT not in rig.context(HISTORY, PARAPHRASE, 1000).recalled


def test_turns_are_embedded_in_the_background_once_each(rig, embedded):
    rig.use_embeddings()
    rig.turn(HISTORY, 1000)
    grown = HISTORY + chatter(2)
    rig.after_turn(grown)
    assert embedded == [message["content"] for message in grown[:-2]]
    assert FACT in rig.context(grown, PARAPHRASE, 2000, steady=True).recalled
    assert rig.context(grown, "How do I reverse a list in Python?", 2000, steady=True).recalled == ""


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
    assert vectors.nearest(to_bytes(values[0])) == {}
    for part in np.array_split(values, 7):
        vectors.extend([to_bytes(value) for value in part])
    found = vectors.nearest(to_bytes((values[12] + values[8765]) / 2**0.5))
    assert set(list(found)[:2]) == {12, 8765}
    assert found[12] == pytest.approx(0.7, abs=0.15)
