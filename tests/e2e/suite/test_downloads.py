"""A manifest's files, from a server that fails in the ways that the Hub's own client expects."""

import json

import pytest

from harness.small_models import dense, with_external_data
from hub import serve
from suites import PAIR, rows_of, run_suite, stages_of

MODEL = PAIR.SerializeToString()


@pytest.fixture
def hub(tmp_path):
    with serve(tmp_path / "kept") as server:
        yield server


def refusal(status, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda handler: handler.reply(status, {"Retry-After": 0} | headers, b"no")


def cut(**headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda handler: handler.reply(200, headers, MODEL[:-9])


def stall(handler):
    handler.reply(200, {"Content-Length": len(MODEL)})
    handler.rfile.read()


def list_files(root, *files, **entry):
    models = [{"name": file, "repo": "a/b", "file": file} | entry for file in files]
    (root / "manifest.json").write_text(json.dumps({"models": models}))


def fetch(root, hub, *flags, status=0, under=()):
    flags = ["--reference=evaluator", "--jobs=8", *flags]
    return run_suite(root, *flags, status=status, under=[*hub.under, *under])


def kept(root, revision="main"):
    folder = root.parent / "kept/a/b" / revision
    return {path.name: path.read_bytes() for path in folder.glob("*") if path.is_file()}


def test_passing_troubles_are_waited_out(root, hub):
    hub.mishaps = {
        "limited": [refusal(429), lambda it: it.reply(429, {"RateLimit": '"resolvers";r=0;t=0'})],
        "down": [refusal(status) for status in (500, 502, 503, 504, 408)],
        "hangs up": [lambda _: None],
        "short": [cut(Content_Length=len(MODEL))],
        "shorter than linked": [cut(X_Linked_Size=len(MODEL))],
        "short of what HEAD says": [cut()],
        "stalls": [stall],
    }
    hub.mishaps = {name.replace(" ", "-"): value for name, value in hub.mishaps.items()}
    hub.files = dict.fromkeys(hub.mishaps, MODEL)
    list_files(root, *hub.files)
    fetch(root, hub, under=["HF_HUB_DOWNLOAD_TIMEOUT=1"])
    assert kept(root) == hub.files
    assert not any(hub.mishaps.values())


def test_lasting_troubles_are_told_apart_and_leave_no_file(root, hub):
    hub.mishaps = {
        "gated": [refusal(401, X_Error_Message="Access to a/b is restricted")],
        "limited": [refusal(429)] * 6,
        "limited-for-a-day": [refusal(429, Retry_After=86400)],
        "down": [refusal(503)] * 6,
        "nowhere": [refusal(302)],
        "unmeasured": [cut()] * 2,
    }
    hub.files = dict.fromkeys(hub.mishaps, MODEL)
    list_files(root, *hub.files, "absent")
    report = fetch(root, hub, status=1)
    assert set(stages_of(report).values()) == {"setup"}
    assert len(report["groups"]) == 6
    assert report["groups"][0]["models"] == ["limited", "limited-for-a-day"]
    assert "Access to a/b is restricted" in rows_of(report)["gated"]["message"]
    assert kept(root) == {}


def test_a_revision_is_fetched_again_when_it_has_moved(root, hub):
    list_files(root, "m")
    hub.files["m"] = MODEL
    for flags in ([], [], ["--resume"]):
        fetch(root, hub, *flags)
    assert hub.fetched == ["m"]
    hub.files["m"] = b"broken upstream"
    assert stages_of(fetch(root, hub, "--resume", status=1)) == {"m": "import"}
    hub.files["m"] = MODEL
    hub.mishaps["m"] = [refusal(429)]
    fetch(root, hub)
    del hub.files["m"]
    assert stages_of(fetch(root, hub, status=1)) == {"m": "setup"}


def test_a_commit_is_asked_for_once(root, hub):
    list_files(root, "m", revision="0a" * 20)
    hub.files["m"] = MODEL
    fetch(root, hub)
    fetch(root, hub)
    assert hub.asked == ["m"]


def test_kept_files_serve_while_the_hub_does_not(root, hub):
    list_files(root, "m")
    hub.files["m"] = MODEL
    assert "revision_unchecked" not in rows_of(fetch(root, hub))["m"]
    assert rows_of(fetch(root, hub, under=["HF_HUB_OFFLINE=1"]))["m"]["revision_unchecked"]
    assert hub.asked == ["m"]
    hub.mishaps["m"] = [refusal(503)] * 6
    assert "whether they have moved: 'm'" in fetch(root, hub)["stdout"]


def test_a_new_model_never_lies_beside_old_weights(root, hub):
    model, data = with_external_data(dense(), "weights")
    list_files(root, "m", extra_files=["weights"])
    before = {"m": model.SerializeToString(), "weights": data}
    hub.files = dict(before)
    fetch(root, hub)
    model.doc_string = "trained again"
    hub.files = {"m": model.SerializeToString(), "weights": bytes(len(data))}
    hub.mishaps["weights"] = [refusal(403)] * 2
    assert stages_of(fetch(root, hub, status=1)) == {"m": "setup"}
    assert kept(root) == before
    fetch(root, hub)
    assert kept(root) == hub.files
