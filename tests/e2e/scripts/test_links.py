"""Every link and every path in the Markdown files leads somewhere."""

import re
from pathlib import Path

import pytest

from harness.command import ROOT

FOLDERS = ["bench", "docs", "examples", "include", "models", "plugins", "python", "scripts"]
FOLDERS += ["src", "tests"]
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")
PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(FOLDERS)})/[\w./-]*\w(?![\w./-]*[*{{<])")
PAGE = re.compile(r"(?<![\w/])(docs/[\w-]+\.md)(?:#([\w-]+))?")


def files(*suffixes):
    found = [*ROOT.iterdir(), *(path for name in FOLDERS for path in (ROOT / name).rglob("*"))]
    return sorted(path for path in found if path.suffix in suffixes)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


def dead_ends(page, root):
    text = page.read_text()
    for name, anchor in LINK.findall(FENCED.sub("", text)):
        if not exists(page.parent / name if name else page, anchor):
            yield f"{name}#{anchor}".rstrip("#")
    yield from (path for path in PATH.findall(LINK.sub("", text)) if not (root / path).exists())


@pytest.mark.parametrize("page", files(".md"), ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_has_no_dead_end(page):
    assert list(dead_ends(page, ROOT)) == []


def test_the_pages_that_the_code_names_exist():
    sources = set(files(".c", ".cpp", ".h", ".hpp", ".py", ".txt")) - {Path(__file__).resolve()}
    assert [
        f"{source.relative_to(ROOT)}: {name}#{anchor}"
        for source in sorted(sources)
        for name, anchor in PAGE.findall(source.read_text(errors="replace"))
        if not exists(ROOT / name, anchor)
    ] == []


def test_dead_ends_are_found(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.h").touch()
    (page := tmp_path / "page.md").write_text(
        "# The `top`\n[a](src/a.h), [b](src/b.h), [c](#the-top), [d](page.md#end), "
        "[e](https://x.y), `src/a.h`, `src/c.h`, `src/x*.h`, build/src/d.\n```\ncat tests/e\n```\n"
    )
    assert list(dead_ends(page, tmp_path)) == ["src/b.h", "page.md#end", "src/c.h", "tests/e"]
