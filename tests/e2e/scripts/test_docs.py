"""The lists in docs/ agree with the code."""

import re

import flag_docs
import operator_docs
from harness.command import ROOT, onnxc


def test_the_page_of_operators_is_current():
    current = operator_docs.current_page(onnxc("operators").stdout)
    assert operator_docs.PAGE.read_text() == current, "run scripts/operator_docs.py"


def test_the_tables_of_flags_and_options_are_current():
    for page, current in flag_docs.current_pages(onnxc("flags").stdout).items():
        assert page.read_text() == current, "run scripts/flag_docs.py"


def test_the_page_of_errors_has_each_kind():
    source = (ROOT / "src/base/support/diagnostic.cpp").read_text()
    kinds = re.findall(r'"(.+?)"', source.partition("kNames[] = {")[2].partition("}")[0])
    section = (ROOT / "docs/errors.md").read_text().partition("## Kinds")[2]
    assert re.findall(r"^\| `(.+?)` \|", section, re.MULTILINE) == [*kinds, "usage", "internal"]
