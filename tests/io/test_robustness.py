"""Damaged and oversized files: only our own errors come out, and soon."""

import gzip
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from neuroparc.errors import InputError
from neuroparc.io import limits
from neuroparc.io.cohort import read_cohort
from neuroparc.io.profiles import Reading, read_profiles, write_profiles
from neuroparc.io.result import load_result, write_result
from neuroparc.io.store import read_store, write_store
from neuroparc.io.tables import read_label_names

from .formats import FORMS, Storage, edit_header, save
from .test_profiles import read
from .test_result import parcellation

ROUNDS = int(os.environ.get("NEUROPARC_FUZZ_ROUNDS", 60))
TOKENS = [
    b"\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\xff\xff",
    b"\0\0\xc0\x7f",
    b"-",
    b"9" * 12,
    b"\n",
    b'"',
    b"nan",
    b"\t",
    b"0",
    b"7",
]


def mutated(content, rng):
    if rng.random() < 0.1:
        return content[: rng.integers(len(content) + 1)]
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(min(len(content), rng.choice([130, 350, 2000, 10**9])) + 1)
        token = TOKENS[rng.integers(len(TOKENS))] if rng.random() < 0.7 else rng.bytes(1)
        content[at : at + (len(token) if rng.random() < 0.85 else rng.integers(3))] = token
    return bytes(content)


def fuzz(folder, reader):
    """Damage one file at a time, inside its gzip wrapper too. Some damage must be refused, and none may crash."""
    rng, files, refused = np.random.default_rng(0), sorted(p for p in folder.rglob("*") if p.is_file()), ROUNDS
    reader()
    for _ in range(ROUNDS):
        path = files[rng.integers(len(files))]
        whole = path.read_bytes()
        inside = path.suffix in (".gz", ".mgz") and rng.random() < 0.8
        path.write_bytes(gzip.compress(mutated(gzip.decompress(whole), rng), 1) if inside else mutated(whole, rng))
        with suppress(InputError):
            reader()
            refused -= 1
        path.write_bytes(whole)
    assert refused > 0


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


@pytest.mark.parametrize("form", FORMS)
def test_fuzzed_profiles(sample, tmp_path, form):
    profiles, options = sample.stored(Storage(ending=".nii" if form == "stack" else ".nii.gz")).write(form, tmp_path)
    fuzz(tmp_path, lambda: read(profiles, dict(options)))


def test_fuzzed_models_results_and_sidecars(sample, tmp_path):
    stack, seed, table = sample.stack(tmp_path)
    scan = read_profiles(stack, seed, targets=table)
    (tmp_path / "model").mkdir()
    write_store(tmp_path / "model/a.npz", {"a": [np.arange(5.0), "b"]})
    write_result(parcellation(scan.seed), tmp_path / "result")
    write_profiles(scan, tmp_path / "stack/a.nii")
    fuzz(tmp_path / "model", lambda: read_store(tmp_path / "model/a.npz"))
    fuzz(tmp_path / "result", lambda: load_result(tmp_path / "result"))
    fuzz(tmp_path / "stack", lambda: read_profiles(tmp_path / "stack/a.nii", seed))


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (read_cohort, "subject,side,hq\n01,left,a\n02,r,~/b\n"),
        (read_label_names, "index\tname\tcolor\n1\ta\t#001122\n"),
    ],
)
def test_fuzzed_tables(tmp_path, reader, text):
    (tmp_path / "t.tsv").write_text(text)
    fuzz(tmp_path, lambda: reader(tmp_path / "t.tsv"))


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_headers_that_claim_too_much_are_refused_under_a_memory_cap(sample, tmp_path):
    for name, side in (("huge", 30000), ("large", 900)):
        path = edit_header(save(tmp_path / f"{name}.nii", sample.counts / 2), dim=[3, side, side, side, 1, 1, 1, 1])
        (tmp_path / f"{name}.nii.gz").write_bytes(gzip.compress(path.read_bytes()))
    path = sample.dscalar(tmp_path)[0]
    count = f'IndexCount="{sample.mask.sum()}"'.encode()
    (tmp_path / "xml.nii").write_bytes(
        path.read_bytes().replace(b'IndexOffset="0" ' + count, b'IndexCount="9999999999"'.ljust(16 + len(count)))
    )
    edit_header(path, dim=[6, 1, 1, 1, 1, 10**9, 10**9, 1])
    code = """if True:
        import resource, sys
        from neuroparc.io.profiles import InputError, read_profiles
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        for path in sys.argv[1:]:
            try:
                read_profiles(path, path)
            except InputError as error:
                print(error)"""
    paths = [tmp_path / name for name in ("huge.nii", "huge.nii.gz", "large.nii", "large.nii.gz", "xml.nii", path)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True, env=environment)
    causes = [
        "the limit",
        "the limit",
        "more than the file holds",
        "more than the file holds",
        "do not fit",
        "the limit",
    ]
    assert [cause in line for cause, line in zip(causes, done.stdout.splitlines(), strict=True)] == [True] * 6, done


@pytest.mark.parametrize(
    ("what", "form"),
    [("seed voxels", "stack"), ("seed voxels", "dscalar"), ("targets", "stack"), ("bytes of text", "stack")]
    + [("values in one scan", form) for form in ("stack", "seeds_to", "text", "matrix2", "dpconn", "dconn")],
)
def test_each_limit_is_enforced(sample, tmp_path, monkeypatch, what, form):
    profiles, seed, targets = getattr(sample, form)(tmp_path)
    monkeypatch.setitem(limits.LIMITS, what, 100 if what == "values in one scan" else 3)
    with pytest.raises(InputError, match=f"{what} is more than the limit"):
        read_profiles(profiles, seed, targets=targets, reading=Reading())


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    assert [what for what, most in limits.LIMITS.items() if f"| {what} | {most:,} |" not in page] == []
