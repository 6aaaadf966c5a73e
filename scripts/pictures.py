"""Redraw the pictures of results in docs/images, from simulated subjects. Needs playwright, and chromium on PATH.

python scripts/pictures.py
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from playwright.sync_api import sync_playwright

import neuroparc

IMAGES = Path(__file__).parents[1] / "docs" / "images"
TITLE = "Thalamic zones from a low-quality scan (simulated subject)"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


def batch_of(side: str, scratch: Path) -> Path:
    """Train a model of one side, label other subjects with it, and return the cohort report."""
    training = neuroparc.simulate(scratch / f"training-{side}", voxel_size=1.5, side=side)
    model = neuroparc.train(training, label_names=training.with_name("labels.tsv"))
    cohort = neuroparc.simulate(scratch / side, subjects=12, voxel_size=1.5, side=side, random_seed=1)
    if side == "left":  # so that the report has a flagged scan to show
        spoiled = nib.load(cohort.parent / "sub-07" / "lq.nii.gz")
        noise = np.random.default_rng(0).poisson(1.0, spoiled.shape).astype(np.float32)
        nib.Nifti1Image(noise, spoiled.affine).to_filename(spoiled.get_filename())
    return neuroparc.batch(model, cohort, scratch / "out").report


def main() -> None:
    with TemporaryDirectory() as name, sync_playwright() as driver:
        scratch = Path(name)
        for side in ("left", "right"):
            report = batch_of(side, scratch)
        subject, anatomy = scratch / "out" / "sub-01", scratch / "left" / "sub-01" / "anatomy.nii.gz"
        for output in ("result.png", "viewer.html"):
            neuroparc.view(subject, scratch / output, background=anatomy, title=TITLE)
        shutil.copy(scratch / "result.png", IMAGES)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        for path, picture, height in ((scratch / "viewer.html", "viewer.png", 1150), (report, "cohort.png", 1150)):
            page = browser.new_page(viewport={"width": 1200, "height": height})
            page.goto(path.as_uri())
            page.wait_for_selector(".position, #rows td")
            page.screenshot(path=IMAGES / picture)


if __name__ == "__main__":
    main()
