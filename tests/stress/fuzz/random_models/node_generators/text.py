"""Operators on strings and tokens."""

import numpy as np

from random_models.builder import Builder, Value
from random_models.node_generators import Generators
from random_models.numbers import BOOL, F32, I64, STRING
from random_models.sizes import Shape

WORDS = ("the", "The", "été", "ÉTÉ", "a,b", "one two", "x,,y z", "1")


def words(g: Builder, shape: Shape) -> Value:
    table = np.array(WORDS, STRING)
    return g.given(STRING, shape, lambda s: table[g.numbers.integers(I64, s, 0, len(WORDS) - 1)])


def match(g: Builder) -> None:
    x = g.pick((I64,), (1, 2))
    digits = g.op("Cast", x, to=8, dtype=STRING, hidden=True)
    joined = g.op("StringConcat", digits, np.array("é", STRING), hidden=True)
    g.op("RegexFullMatch", joined, pattern="-?1.*", dtype=BOOL)


def split(g: Builder) -> None:
    x, kind = words(g, (g.size((1, 3, 8), 1),)), g.randrange(3)
    if kind == 0:
        action, stopwords = g.choice(("LOWER", "UPPER")), g.choice((None, ["the"]))
        op, attributes = "StringNormalizer", {"case_change_action": action, "stopwords": stopwords}
        g.output(*g.node(op, [x], [(STRING, ())], True, locale="C.UTF-8", **attributes))
    elif kind == 1:
        results = [(STRING, ()), (I64, x.shape)]
        limit = g.choice((None, 1))
        pieces, counts = g.node("StringSplit", [x], results, True, delimiter=",", maxsplit=limit)
        g.output(pieces)
        g.offer(counts)
    else:
        op, results = "com.microsoft:Tokenizer", [(STRING, ())]
        options = {"mark": g.flag(), "mincharnum": g.randint(1, 2), "pad_value": "#"}
        g.output(*g.node(op, [x], results, True, separators=[" ", ","], **options))


def count_ngrams(g: Builder) -> None:
    batch = g.size((1, 2, 3), 1)
    tokens = g.given(I64, (batch, g.size(at_least=1)), lambda s: g.numbers.integers(I64, s, 0, 3))
    g.op(
        "TfIdfVectorizer",
        tokens,
        pool_int64s=[3, 1, 1, 2, 2, 2, 0, 1],
        ngram_counts=[0, 2],
        ngram_indexes=g.sample(range(5), 5),
        min_gram_length=g.randint(1, 2),
        max_gram_length=2,
        max_skip_count=g.randint(0, 2),
        mode=g.choice(("TF", "IDF", "TFIDF")),
        dtype=F32,
        shape=(batch, 5),
    )


GENERATORS: Generators = {match: 0.15, split: 0.15, count_ngrams: 0.05}
