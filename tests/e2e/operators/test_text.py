"""Operators on strings and tokens."""

import numpy as np
import pytest

from harness.oracle import check_node, check_refused


def strings(*items):
    return np.array(items, object)


TEXTS = strings(["a  crème, brûlée", ""], [" x,y;;z\n", "one two,three four,"])
WORDS = strings("The", "Straße", "ÉTÉ", "the", "été")


@pytest.mark.parametrize(
    ("words", "attributes"),
    [
        (WORDS, {"case_change_action": "UPPER"}),
        (WORDS[None], {"case_change_action": "LOWER", "stopwords": ["THE", "Été"]}),
        (WORDS, {"stopwords": ["the"], "is_case_sensitive": 1}),
        (WORDS[None, :1], {"stopwords": ["the"]}),
    ],
)
def test_normalizer(words, attributes):
    check_node("StringNormalizer", [words], locale="C.UTF-8", dynamic=words.ndim == 1, **attributes)


@pytest.mark.parametrize(
    ("locale", "upper", "lower"),
    [("tr_TR.UTF-8", "I\u0130", "\u0131i"), ("az", "I\u0130", "\u0131i"), ("en_US", "II", "ii")],
)
def test_normalizer_follows_its_locale(locale, upper, lower):
    for action, expected in (("UPPER", upper), ("LOWER", lower)):
        options = {"locale": locale, "case_change_action": action}
        check_node("StringNormalizer", [strings("Ii")], oracle=strings(expected), **options)


@pytest.mark.parametrize(
    "attributes", [{"delimiter": ","}, {"delimiter": ";;"}, {"delimiter": ",", "maxsplit": 1}]
)
def test_split(attributes):
    check_node("StringSplit", [TEXTS], outputs=2, dynamic=True, **attributes)


def test_split_at_any_white_space():
    expected = [strings(["a", "b \n c"], ["", ""]), np.array([2, 0])]
    check_node("StringSplit", [strings(" a\tb \n c ", " ")], outputs=2, maxsplit=1, oracle=expected)


@pytest.mark.parametrize("pattern", [r"\pL+|", r"a|a .*e", "(?s) x.*"])
def test_regex(pattern):
    check_node("RegexFullMatch", [TEXTS], pattern=pattern)


@pytest.mark.parametrize(
    ("texts", "attributes"),
    [
        (TEXTS, {"tokenexp": r"\w+|\w+,", "mincharnum": 2}),
        (TEXTS, {"tokenexp": ".", "mark": 1}),
        (TEXTS[1], {"separators": [""]}),
        (TEXTS, {"separators": [" +", "[,;]"], "mincharnum": 3, "mark": 1}),
        (strings("", " "), {"separators": [" "], "mark": 1}),
    ],
)
def test_tokenizer(texts, attributes):
    attributes = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes
    check_node("Tokenizer", [texts], domain="com.microsoft", dynamic=True, **attributes)


def test_tokenizer_passes_empty_matches():
    options = {"mark": 0, "mincharnum": 1, "pad_value": "", "domain": "com.microsoft"}
    check_node("Tokenizer", [strings("éaab")], tokenexp="a*", oracle=[strings(["aa"])], **options)


NGRAMS = {
    "pool_int64s": [3, 1, 2, 1, 2, 2, 2, 3, 1, 1, 2, 3, 0, 0, 1],
    "ngram_counts": [0, 3, 9],
    "ngram_indexes": [4, 0, 1, 9, 3, 2, 6, 5],
    "weights": [0.5, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 0,
}
TOKENS = np.random.default_rng(0).integers(0, 5, (3, 60))


@pytest.mark.parametrize(
    ("tokens", "attributes"),
    [
        (TOKENS, {"mode": "TFIDF", "max_skip_count": 2}),
        (TOKENS[0].astype(np.int32), {"mode": "IDF", "max_gram_length": 2}),
        (TOKENS, {"min_gram_length": 3, "max_skip_count": 100}),
        (TOKENS[:, :0], {}),
        (
            TOKENS.astype(str).astype(object),
            {"pool_int64s": None, "pool_strings": list(map(str, NGRAMS["pool_int64s"]))},
        ),
    ],
)
def test_ngrams(tokens, attributes):
    check_node("TfIdfVectorizer", [tokens], dynamic=True, **NGRAMS | attributes)


@pytest.mark.parametrize(
    ("op_type", "x", "attributes", "saying"),
    [
        ("RegexFullMatch", WORDS, {"pattern": "(a"}, "no regular expression"),
        ("StringNormalizer", TEXTS, {"dynamic": True}, "one row"),
        ("StringNormalizer", strings(b"a\xff"), {"case_change_action": "LOWER"}, "not UTF-8"),
        ("TfIdfVectorizer", TOKENS, NGRAMS | {"ngram_counts": [0, 20]}, "ngram_counts"),
        ("TfIdfVectorizer", TOKENS, NGRAMS | {"ngram_counts": [0, 2]}, "short"),
        ("TfIdfVectorizer", TOKENS, NGRAMS | {"ngram_indexes": [0]}, "ngram_indexes"),
        ("TfIdfVectorizer", WORDS, NGRAMS, "cannot look up"),
    ],
)
def test_refused(op_type, x, attributes, saying):
    check_refused(op_type, [x], saying=saying, **attributes)
