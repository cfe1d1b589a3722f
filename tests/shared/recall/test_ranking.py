from repomaster.shared.recall.passages import Passage
from repomaster.shared.recall.ranking import fuse, spread, surest
from support.histories import chatter, exchange


def whole(messages, number):
    return Passage(number, 0, len(messages[number]["content"]))


def test_a_paraphrase_outranks_a_crowd_that_shares_one_word():
    crowd = {Passage(number, 0, 1): 5.0 for number in range(200)}
    paraphrase = Passage(500, 0, 1)
    scores = fuse(crowd, {paraphrase: 0.5, Passage(501, 0, 1): 0.1})
    assert max(scores, key=scores.get) == paraphrase


def test_a_match_lifts_the_turns_around_it_but_not_those_of_another_day():
    messages = chatter(3, time="2024-01-01") + chatter(20, time="2024-01-02")
    scores = spread({whole(messages, 6): 3.0}, messages, 40)
    assert scores[whole(messages, 6)] > scores[whole(messages, 7)] > scores[whole(messages, 9)]
    assert whole(messages, 5) not in scores


def test_a_word_that_is_everywhere_is_no_sure_match():
    messages = exchange("Thanks, bye", "Thanks") * 10
    hits = {whole(messages, number): 1.0 for number in range(20)}
    assert surest(hits, {}, messages, 20, ["thanks"]) == {}
    assert len(surest(hits, {}, messages, 2, ["thanks"])) == 2
