import pytest

from blackboard.text import (
    Phrases,
    WordIndex,
    fuse,
    language,
    near_duplicates,
    rank_by_headings,
    rank_by_meaning,
    split,
    terms,
)


def order(ranking):
    return [key for key, _ in ranking]


def test_terms_ignore_case_endings_and_width():
    assert terms("The TOKENS are ｈａｓｈｅｄ") == terms("token hashing")


def test_words_find_english_and_two_character_chinese():
    index = WordIndex(["We roll back releases.", "续租逻辑太复杂", "The release is on Monday, after lunch."])
    assert order(index.rank("release")) == [0, 2]
    assert order(index.rank("续租")) == [1]
    assert index.rank("nothing") == WordIndex([]).rank("nothing") == []


def test_phrases_need_their_words_in_order():
    phrases = Phrases(["roll back", "out of scope", "灰度发布"])
    assert phrases.found_in("Rolling back is out of scope. 先灰度发布。") == [
        "roll back",
        "out of scope",
        "灰度发布",
    ]
    assert phrases.found_in("back roll, scope out, 发布灰度") == []


def test_headings_rank_what_stands_under_them():
    passages = split("# Goals\n\nSecurity.\n\n# Security\n\n## Keys\n\nNone.").passages
    assert order(rank_by_headings("security", passages)) == [1]


def test_meaning_ranks_by_cosine():
    assert rank_by_meaning([1, 0], [[0, 9], [2, 0], [0, 0]])[0] == (1, 1.0)
    assert rank_by_meaning([1, 0], []) == []


def test_fusing_prefers_what_both_rankings_hold():
    assert order(fuse([("a", 90.0), ("b", 1.0)], [("c", 0.9), ("b", 0.8)]))[0] == "b"


def test_near_duplicates_are_grouped_and_the_rest_stand_alone():
    texts = ["Cache the search results", "Hire a designer", "cache search results!", "?", "?", "!"]
    assert near_duplicates(texts) == [[0, 2], [1], [3, 4], [5]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The server keeps each token as a hash.", "en"),
        ("- Add a cache\n- Risks: stale data", "en"),
        ("Data disimpan di server dan tautan akan kedaluwarsa.", None),
        ("一期选择单机 redis 实现", "zh"),
        ("Der Server speichert also jedes Token in der Datenbank, was sicher ist.", None),
        ("サーバーは認証情報を暗号化して保存します。", None),
        ("Сервер хранит токены.", None),
        ("", None),
    ],
)
def test_language_is_english_chinese_or_unknown(text, expected):
    assert language(text) == expected
