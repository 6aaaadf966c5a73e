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


def main() -> None:
    with TemporaryDirectory() as name, sync_playwright() as driver:
        scratch = Path(name)
        training = neuroparc.simulate(scratch / "training", voxel_size=1.25)
        cohort = neuroparc.simulate(scratch / "unseen", subjects=12, voxel_size=1.25, random_seed=1)
        model = neuroparc.train(training, label_names=training.with_name("labels.tsv"))

        spoiled = nib.load(cohort.parent / "sub-07" / "lq.nii.gz")  # so that the report has a flagged scan to show
        noise = np.random.default_rng(0).poisson(1.0, spoiled.shape).astype(np.float32)
        nib.Nifti1Image(noise, spoiled.affine).to_filename(spoiled.get_filename())
        report = neuroparc.batch(model, cohort, scratch / "out").report

        result, anatomy = scratch / "out" / "sub-01" / "left", cohort.parent / "sub-01" / "anatomy.nii.gz"
        for output in (IMAGES / "result.png", scratch / "viewer.html"):
            neuroparc.view(result, output, background=anatomy, title=TITLE)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        for path, picture, height in ((scratch / "viewer.html", "viewer.png", 840), (report, "cohort.png", 1150)):
            page = browser.new_page(viewport={"width": 1200, "height": height})
            page.goto(path.as_uri())
            page.wait_for_selector("#position:not(:empty), #rows tr")
            page.screenshot(path=IMAGES / picture)


if __name__ == "__main__":
    main()
