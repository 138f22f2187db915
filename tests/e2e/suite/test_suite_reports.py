"""The four reports, expected failures, and the baseline."""

import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest

from harness.command import ONNXC, ROOT, onnxc
from harness.native import run
from harness.small_models import parse
from suites import add_model, add_passing, add_unknown, add_wrong, run_suite, stages_of

NASTY = "<img src=x onerror=document.title='run'> <script> `$(touch ran)` | [a](b) & \"'\x1b[2J\n#"
OPERATOR = "</script><b>]]>\uffff"


def reports_in(folder, *endings):
    return [f"--report={folder}/report.{ending}" for ending in endings]


def test_reports_are_replaced_together(root, tmp_path):
    add_passing(root / "fine")
    (tmp_path / "report.md").write_text("old")
    (tmp_path / "report.xml").symlink_to("/dev/full")
    flags = ["--run-dir", tmp_path / "run", *reports_in(tmp_path, "md", "json", "xml")]
    assert "write-failed" in onnxc("suite", root, *flags, status=1).stderr
    assert (tmp_path / "report.md").read_text() == "old"
    assert not (tmp_path / "report.json").exists()


def test_markdown_and_junit(root, tmp_path):
    add_passing(root / "test_fine")
    add_wrong(root / "wrong")
    add_unknown(root / "unknown")
    (tmp_path / "expected.txt").write_text("unknown\ntest_fine\n")
    flags = ["--expected-failures", tmp_path / "expected.txt", *reports_in(tmp_path, "md", "xml")]
    report = run_suite(root, *flags, status=1)
    assert "expected to fail, and passed: 'test_fine'" in report["stdout"]
    assert report["stdout"].endswith("1 of 3 models passed; 1 failed as expected\n")

    page = (tmp_path / "report.md").read_text()
    headings = ["Passing Summary", "Fail Summary", "Failures by Cause", "Test Run Detail"]
    assert re.findall("^## (.*)", page, re.MULTILINE) == headings
    for line in [
        "**TOTAL TESTS = 3**",
        "| Compilation | 2 | 66.7% | 66.7% |",
        "| Inference Comparison (PASS) | 1 | 33.3% | 50.0% |",
        "| Inference Comparison | 1 | 33.3% |",
        "| test_fine | PASS (unexpected) | None | stored |  |",
        "| wrong | comparison | None | stored | an output has wrong values |",
    ]:
        assert line in page.splitlines()

    [suite] = ET.parse(tmp_path / "report.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [[part.tag for part in case] for case in suite] == [[], ["skipped"], ["failure"]]
    run_suite(root, *flags, "-t", "unknown|test")


def test_the_shark_suites_way_to_ask_for_a_report(root, tmp_path):
    add_passing(root / "fine")
    run(ONNXC, "suite", "--report", root, "-r", "here", "--load-inputs", cwd=tmp_path)
    flags = ["--report", "--report-file", "other.md", "--tolerance", "1", "1"]
    run(ONNXC, "suite", *flags, root, cwd=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "models",
        "here",
        "test-run",
        "report.md",
        "other.md",
    }


def test_a_model_is_in_the_group_of_each_of_its_causes(root):
    add_unknown(root / "one", "Frob")
    add_model(
        root / "both",
        parse("g (float[2] x) => (float[2] y, float[2] z) {y = Frob(x) z = Nicate(x)}"),
    )
    for size, kind in ((3, "float"), (4, "double")):
        inputs = f"{kind}[2, {size}] a{size}, {kind}[9, 2] b"
        graph = f"g ({inputs}) => (float[2, 2] y) {{ y = MatMul(a{size}, b) }}"
        add_model(root / f"misfit {size}", parse(graph))
    groups = run_suite(root, status=1)["groups"]
    assert [(group["operator"], group["models"]) for group in groups] == [
        ("MatMul", ["misfit 3", "misfit 4"]),
        ("Frob", ["both", "one"]),
        ("Nicate", ["both"]),
    ]


def test_names_stay_text(root, tmp_path):
    add_unknown(root / NASTY, OPERATOR)
    add_unknown(root / "other").rename(root / os.fsdecode(b"caf\xe9"))
    report = run_suite(root, "-v", *reports_in(tmp_path, "md", "xml", "html"), status=1)
    assert list(stages_of(report)) == [NASTY, r"caf\xe9"]
    assert "\x1b" not in report["stdout"] + report["stderr"]

    [suite] = ET.parse(tmp_path / "report.xml").getroot()
    assert suite[0].get("name") == NASTY.replace("\x1b", r"\x1b").replace("\n", r"\x0a")
    prose = [line for line in (tmp_path / "report.md").read_text().splitlines() if line[:1] != " "]
    assert not re.search(r"<|(?<!\\)[`\[]", "\n".join(prose))
    assert len(re.findall(r"(?<!\\)\|", prose[-2])) == 6
    assert (tmp_path / "report.html").read_text().count("</script>") == 2

    for row in report["models"]:
        env = {"PATH": f"{ONNXC.parent}:{os.environ['PATH']}"}
        output = run("bash", "-c", row["command"], status=1, env=env, cwd=tmp_path)
        assert output.endswith("0 of 1 model passed\n")
    assert not (tmp_path / "ran").exists()


def test_the_baseline_decides_the_exit_status(root, tmp_path):
    add_passing(root / "breaks")
    add_wrong(root / "heals")
    add_unknown(root / "stays")
    timing = ["--benchmark", "--seconds=0", "--slowdown=1000"]
    baseline = tmp_path / "baseline.json"
    run_suite(root, *timing, "--report", baseline, status=1)
    add_passing(root / "heals")
    changes = run_suite(root, *timing, "--baseline", baseline)["changes"]
    assert changes == {"newly_failing": [], "newly_passing": ["heals"], "slowed": [], "gone": []}

    add_wrong(root / "breaks")
    add_wrong(root / "new")
    shutil.rmtree(root / "stays")
    report = run_suite(root, "--baseline", baseline, status=1)
    assert report["changes"]["newly_failing"] == ["breaks", "new"]
    assert "newly failing: 'breaks', 'new'" in report["stdout"]
    assert report["changes"]["gone"] == ["stays"]


def test_a_report_of_version_1_still_opens(root, tmp_path):
    path = ROOT / "tests/data/report-1/report.json"
    add_wrong(root / "breaks")
    add_passing(root / "heals")
    add_unknown(root / "stays é")
    add_model(root / "noisy", parse("g (float[9] x) => (float[9] y) { y = RandomNormalLike(x) }"))
    flags = ["--reference=evaluator", "--get-metadata", "--benchmark", "--seconds=0"]
    new = run_suite(root, *flags, "--slowdown=1e9", "--baseline", path, status=1)
    changes = {"newly_failing": ["breaks"], "newly_passing": ["heals"], "gone": ["gone"]}
    assert new["changes"] == changes | {"slowed": []}

    def fields(value, place=""):
        if isinstance(value, list):
            return {field for item in value for field in fields(item, place)}
        if isinstance(value, dict):
            return {field for key in value for field in fields(value[key], f"{place}/{key}")}
        return set() if value is None else {(place, type(value))}

    old = json.loads(path.read_text())
    assert old["format"] == new["format"] == 1
    assert fields(old) <= fields(new)


def test_a_slowed_model_against_the_shark_suites_baseline(root, tmp_path):
    graph = "g (float[300, 300] x) => (float[300, 300] y) { y = MatMul(x, x) }"
    add_model(root / "heavy", parse(graph))
    for time_ms, status in ((1e-6, 1), (1e6, 0), ("ERROR", 0)):
        (tmp_path / "old.json").write_text(
            json.dumps({"heavy": {"exit_status": "PASS", "time_ms": time_ms}})
        )
        flags = ["--stages=benchmark", "--seconds=0", "--baseline", tmp_path / "old.json"]
        assert len(run_suite(root, *flags, status=status)["changes"]["slowed"]) == status


@pytest.mark.slow
def test_the_page_in_chromium(root, tmp_path):
    """10,000 rows: one real result of each kind, stored under many names."""
    from playwright.sync_api import expect, sync_playwright

    subprocess.run([ROOT / "scripts/setup.sh", "browser"], check=True)
    kinds = [add_passing(root / "pass"), add_wrong(root / "wrong"), add_unknown(root / "unknown")]
    add_unknown(root / NASTY, OPERATOR)
    flags = ["--run-dir", tmp_path / "run", "--benchmark", "--seconds=0"]
    onnxc("suite", root, *flags, status=1)
    results = [
        json.loads((tmp_path / f"run/onnxc-results/{kind.name}.json").read_text()) for kind in kinds
    ]
    for index in range(9996):
        (root / f"m{index}").symlink_to(kinds[0])
    for line in onnxc("suite", root, *flags, "--resume", "--list-jobs").stdout.splitlines():
        job = json.loads(line)
        index = int(job["arguments"][2].removeprefix("--test=m"))
        result = results[{1: 1, 2: 2, 3: 2}.get(index % 10, 0)] | {
            "fingerprint": job["fingerprint"]
        }
        with open(job["result"], "w") as file:  # noqa: PTH123
            json.dump(result | ({"time_ms": index + 1} if result["passed"] else {}), file)
    onnxc("suite", root, *flags, "--resume", *reports_in(tmp_path, "html"), status=1)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        rows, names = page.locator("#rows tr"), page.locator("#rows td:first-child")
        expect(page).to_have_title("6997 of 10000 models pass on onnxc")
        expect(page.locator("#groups .count")).to_have_text(["2001", "1001", "1"])
        assert (
            page.evaluate("document.querySelectorAll('*').length") < 3000
        )  # Which keeps it quick.
        page.locator("#groups summary").first.click()
        page.screenshot(path=tmp_path / "page.png")

        page.get_by_text("Show its models").first.click()
        expect(page.locator("#shown")).to_have_text("2001 of 10000")
        page.get_by_text("More models").click()
        expect(rows).to_have_count(400)
        page.locator("#all-groups").click()
        for _ in range(2):
            page.get_by_role("button", name="ms").click()
        expect(names.first).to_have_text("m9995")
        page.select_option("#status", "comparison")
        page.fill("#search", "M999")
        expect(names).to_have_text(["m9991"])
        page.select_option("#status", "")
        page.fill("#search", "onerror")
        assert names.all_text_contents() == [NASTY]
        assert (page.locator("img, b").count(), faults, len(requests)) == (0, [], 1)
        print(
            page.evaluate("[performance.getEntriesByType('navigation')[0].duration]"), "ms to load"
        )
