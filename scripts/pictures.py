"""Redraw the pictures of results in docs/images. Needs playwright, and chromium on PATH.

    python scripts/pictures.py DWI SEGMENTATION

The report is of that real scan, which docs/view.md credits. The interactive pages are of simulated subjects.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from PIL import Image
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


def real_report(dwi: str, segmentation: str, scratch: Path) -> None:
    """The report's heading, slices and colour key, which end at the table's heading."""
    neuroparc.run(dwi, scratch / "real", segmentation=segmentation, subject="volunteer")
    title = "Thalamic zones from a real scan of 12 directions"
    figure = neuroparc.view(scratch / "real", title=title).figure
    (heading,) = (text for text in figure.texts if text.get_text() == "Structures")
    above = 1 - heading.get_window_extent().y1 / figure.bbox.height
    figure.savefig(scratch / "result.png", dpi=200)
    page = Image.open(scratch / "result.png").convert("RGB")
    margin = page.width // 30
    page.crop((margin, margin, page.width - margin, int(above * page.height))).save(IMAGES / "result.png")


def main() -> None:
    with TemporaryDirectory() as name, sync_playwright() as driver:
        scratch = Path(name)
        real_report(*sys.argv[1:3], scratch)
        for side in ("left", "right"):
            report = batch_of(side, scratch)
        subject, anatomy = scratch / "out" / "sub-01", scratch / "left" / "sub-01" / "anatomy.nii.gz"
        neuroparc.view(subject, scratch / "viewer.html", background=anatomy, title=TITLE)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        for path, picture, height in ((scratch / "viewer.html", "viewer.png", 1150), (report, "cohort.png", 1150)):
            page = browser.new_page(viewport={"width": 1200, "height": height})
            page.goto(path.as_uri())
            page.wait_for_selector(".position, #rows td")
            page.screenshot(path=IMAGES / picture)


if __name__ == "__main__":
    main()
