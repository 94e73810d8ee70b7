import pytest

import markovia as mk

ENGLISH = """\
the/D dog/N walks/V
the/D can/N rusts/V
we/P can/V fish/N
a/D fish/N swims/V
they/P walked/V the/D dog/N
we/P kicked/V a/D can/N
they/P painted/V the/D station/N
a/D nation/N jumped/V
the/D motion/N stopped/V
"""
CHINESE = """\
我们/r 喜欢/v 北京/n 。/w
他们/r 在/p 上海/n 学习/v 。/w
我/r 在/p 北京/n 研究/v 语言/n 。/w
研究生/n 喜欢/v 图书馆/n ，/w 他/r 喜欢/v 上海/n 。/w
他/r 有/v 12/m 本/q 书/n 。/w
"""


def pairs(text):
    return [[tuple(token.split("/")) for token in line.split()] for line in text.splitlines()]


@pytest.fixture(scope="session")
def english():
    return pairs(ENGLISH)


@pytest.fixture(scope="session")
def chinese():
    return pairs(CHINESE)


@pytest.fixture(scope="session")
def tagger(english):
    return mk.Tagger.train(english)


@pytest.fixture(scope="session")
def segmenter(chinese):
    return mk.Segmenter.train([[word for word, _ in sentence] for sentence in chinese])
