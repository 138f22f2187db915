"""The compile cache: its key, whom it trusts, and that nothing wrong with it matters."""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from onnx import numpy_helper

from harness.command import ONNXC, onnxc
from harness.small_models import assert_computes, parse, random, save, with_external_data

SIDE = 300  # A program of about 0.4 MB.
X = random(2, SIDE)


def product(seed=0, side=SIDE):
    graph = f"product (float[batch, {side}] x) => (float[batch, {side}] y) {{ y = MatMul(x, w) }}"
    return parse(graph, w=random(side, side, seed=seed) / side)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_DIR", str(tmp_path / "new/cache"))
    return tmp_path / "new/cache"


@pytest.fixture
def model(tmp_path):
    return save(product(), tmp_path / "model.onnx")


def hits(path, *flags, under=()):
    result = onnxc("bench", path, "--json", "--seconds=0", *flags, under=under)
    return json.loads(result.stdout)["cached"]


def entries(cache):
    return sorted(cache.glob("programs/*.oxc"))


def test_the_second_run_comes_from_the_cache(model, cache, tmp_path):
    assert_computes(model, product(), tmp_path, X)
    assert len(entries(cache)) == 1
    assert hits(model)
    assert_computes(model, product(), tmp_path, X)
    assert hits(shutil.copy(model, tmp_path / "copy.onnx"))


def test_what_bypasses_it(model, cache, tmp_path):
    assert not hits(model, "--no-cache")
    onnxc("compile", model, "-o", tmp_path / "model.oxc")
    onnxc("inspect", model)
    assert not hits(tmp_path / "model.oxc", "--no-cache")
    assert not cache.exists()
    assert not hits(model)
    assert not hits(model, "--no-cache")
    assert not hits(model, "--dump-ir", tmp_path / "dump")
    assert list((tmp_path / "dump").iterdir())


def test_where_it_lies(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ONNXC_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert not hits(model)
    assert entries(tmp_path / "xdg/onnxc")
    monkeypatch.setenv("XDG_CACHE_HOME", "xdg")  # Not valid, being relative.
    assert not hits(model)
    assert entries(tmp_path / "home/.cache/onnxc")
    monkeypatch.delenv("HOME")
    assert not hits(model)


def overwrite(path, data):
    """In place, and keeping the size and the time."""
    before = path.stat()
    assert len(data) == before.st_size
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("external", [False, True])
def test_it_is_keyed_by_every_weight(external, tmp_path):
    side = 1500  # Several blocks of the hash.
    first, second = product(side=side), product(side=side)
    weight = numpy_helper.to_array(second.graph.initializer[0]).copy()
    weight[-1, -1] += 1
    second.graph.initializer[0].CopyFrom(numpy_helper.from_array(weight, "w"))
    path = save(with_external_data(first, "w.bin")[0] if external else first, tmp_path / "m.onnx")
    (tmp_path / "w.bin").write_bytes(with_external_data(first, "w.bin")[1])
    assert [hits(path), hits(path)] == [False, True]
    if external:
        overwrite(tmp_path / "w.bin", weight.tobytes())
    else:
        overwrite(path, second.SerializeToString())
    assert_computes(path, second, tmp_path, random(1, side))


def test_it_is_keyed_by_options_and_target(tmp_path):
    kept = product()
    kept.graph.input.append(parse(f"g (float[{SIDE}, {SIDE}] w) => () {{}}").graph.input[0])
    path = save(kept, tmp_path / "model.onnx")
    choices = [
        [],
        ["-O0"],
        ["--dim=batch=2"],
        ["--dim=batch=3"],
        [f"--shape=x=4x{SIDE}"],
        ["--precision=bf16"],
        ["--keep-input=w"],
        ["-O0", "--target=neon"],
        ["-O0", "--target=avx512-vnni"],
    ]
    assert not any(hits(path, *flags) for flags in choices[:-2])
    assert sum(hits(path, *flags) for flags in choices[-2:]) <= 1  # One may be the host's.
    assert all(hits(path, *flags, "--threads=3") for flags in choices)


def test_it_is_keyed_by_the_build(model, tmp_path):
    notes = subprocess.check_output(["readelf", "--notes", ONNXC], text=True)
    [build_id] = map(bytes.fromhex, re.findall(r"Build ID: (\w+)", notes))
    other = shutil.copy(ONNXC, tmp_path / "other")
    instead = ["sh", "-c", 'shift; exec "$0" "$@"', other]
    assert [hits(model), hits(model, under=instead)] == [False, True]
    other.write_bytes(other.read_bytes().replace(build_id, bytes(len(build_id))))
    assert [hits(model, under=instead), hits(model, under=instead)] == [False, True]
    other.unlink()


def test_it_is_private_whatever_the_umask(model, cache):
    assert not hits(model, under=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    made = [cache.parent, *cache.parent.rglob("*")]
    assert [path for path in made if path.stat().st_mode & 0o077] == []
    assert hits(model)


def open_to_group(path):
    path.chmod(path.stat().st_mode | 0o020)


def open_to_others(path):
    path.chmod(path.stat().st_mode | 0o002)


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(path, 65534, -1)


EXPOSURES = [open_to_group, open_to_others, give_away]


@pytest.mark.parametrize("expose", EXPOSURES)
@pytest.mark.parametrize("folder", [".", "programs"])
def test_a_folder_that_others_can_write_is_ignored(folder, expose, model, cache):
    assert not hits(model)
    expose(cache / folder)
    assert not hits(model)
    result = onnxc("run", model, "--dim=batch=2", f"--input=2x{SIDE}xf32")
    assert f"other users can write to '{cache / folder}'" in result.stderr
    assert len(entries(cache)) == 1


@pytest.mark.parametrize("expose", EXPOSURES)
def test_an_entry_that_others_can_write_is_replaced(expose, model, cache):
    assert not hits(model)
    expose(entries(cache)[0])
    assert [hits(model), hits(model)] == [False, True]


def flip(position):
    def damage(path):
        data = bytearray(path.read_bytes())
        data[position] ^= 0x40
        path.write_bytes(data)

    return damage


def replace_with(make):
    def damage(path):
        path.unlink()
        make(path)

    return damage


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "longer": lambda path: path.write_bytes(path.read_bytes() + bytes(24)),
    "header": flip(20),
    "plan": flip(100),
    "weight": flip(-1001),
    "length": flip(-17),
    "digest": flip(-1),
    "pipe": replace_with(os.mkfifo),
    "folder": replace_with(os.mkdir),
    "secret": lambda path: flip(0)(path.with_name("secret")),
    "short-secret": lambda path: os.truncate(path.with_name("secret"), 5),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damage_costs_one_recompile(damage, model, cache, tmp_path):
    assert not hits(model)
    damage(entries(cache)[0])
    assert [hits(model), hits(model)] == [False, True]
    assert_computes(model, product(), tmp_path, X)


def test_one_entry_does_not_pass_for_another(model, cache, tmp_path):
    assert not hits(model)
    assert not hits(save(product(seed=1), tmp_path / "other.onnx"))
    first, second = entries(cache)
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    assert_computes(model, product(), tmp_path, X)


def test_a_cache_that_cannot_be_made(model, cache, tmp_path):
    cache.parent.write_text("a file")
    assert_computes(model, product(), tmp_path, X)


def test_a_read_only_cache_still_serves(model, cache, tmp_path):
    assert not hits(model)
    (cache / "programs").chmod(0o500)
    # Modes do not bind root until it gives that right up.
    under = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert hits(model, under=under)
    other = save(product(seed=1), tmp_path / "other.onnx")
    assert_computes(other, product(seed=1), tmp_path, X, under=under)
    assert len(entries(cache)) == 1
    (cache / "programs").chmod(0o700)


def test_a_full_disk(model, cache, tmp_path):
    cache.mkdir(parents=True)
    script = 'mount -t tmpfs -o size=64k,mode=700 tmpfs "$0" && exec "$@"'
    under = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, cache]
    trial = subprocess.run([*under, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"this system allows no private mount: {trial.stderr}")
    assert_computes(model, product(), tmp_path, X, under=under)


@pytest.mark.parametrize("room", [100, 100_000])
def test_a_write_that_fails_leaves_nothing(room, model, cache):
    assert not hits(model, under=["prlimit", f"--fsize={room}"])
    assert {path.name for path in (cache / "programs").iterdir()} <= {"secret"}
    assert [hits(model), hits(model)] == [False, True]


def test_what_was_used_longest_ago_gives_way(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_MAX_MB", "1")
    a, b, c = (save(product(seed), tmp_path / f"{seed}.onnx") for seed in range(3))
    assert [hits(a), hits(b), hits(a)] == [False, False, True]
    (cache / "mine.oxc").write_bytes(bytes(2 << 20))
    assert [hits(c), hits(a), hits(c), hits(b)] == [False, True, True, False]
    too_large = save(product(side=600), tmp_path / "large.onnx")
    assert [hits(too_large), hits(too_large), hits(b)] == [False, False, True]
    assert sum(path.stat().st_size for path in entries(cache)) <= 1 << 20
    assert (cache / "mine.oxc").exists()


def test_the_number_of_entries_is_bounded(model, cache):
    (cache / "programs").mkdir(mode=0o700, parents=True)
    cache.chmod(0o700)
    for number in range(1100):
        (cache / f"programs/{number}.oxc").touch()
    assert [hits(model), hits(model)] == [False, True]
    assert len(entries(cache)) == 1024


def test_a_limit_of_zero_or_of_nonsense(model, cache, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_MAX_MB", "0")
    assert not hits(model)
    assert not cache.exists()
    monkeypatch.setenv("ONNXC_CACHE_MAX_MB", "lots")
    assert "ONNXC_CACHE_MAX_MB is ignored" in onnxc("bench", model, "--seconds=0").stderr
    assert hits(model)


@pytest.mark.parametrize("models", [1, 4], ids=["sharing", "evicting"])
def test_processes_use_it_at_once(models, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_MAX_MB", "1")
    paths = [save(product(seed), tmp_path / f"{seed}.onnx") for seed in range(models)]

    def run(number):
        seed, folder = number % models, tmp_path / str(number)
        folder.mkdir()
        assert_computes(paths[seed], product(seed), folder, X)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(24)))
    assert 1 <= len(entries(cache)) <= min(models, 2)
