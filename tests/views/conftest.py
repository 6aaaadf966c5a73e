import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.labels import Label
from neuroparc.data.results import Verdict
from neuroparc.io.result import Result
from neuroparc.method.structures import describe

# Gaps in the values, and one label that is never used: both shift the colours of a careless colour map.
TABLE = (
    Label(1, "<b>x</b>", "#ff0000"),
    Label(2, r"$\unused$", "#00ff00"),
    Label(10, "</script>", "#0000ff"),
    Label(8103, "front", "#ff00ff"),
)
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="session")
def label_seed():
    """Label by world position: red on the subject's left, blue on the right, magenta in front and above."""

    def label(seed, quality=None):
        x, y, z = (seed.xyz - seed.xyz.mean(axis=0)).T
        labels = np.where(y + z > 7, 8103, np.where(x < 0, 1, 10))
        probabilities = np.where(labels[:, None] == [row.index for row in TABLE], 0.7, 0.1)
        structures = describe(seed, TABLE, labels, None)
        doubt = np.full(len(seed), 0.3)
        return Result(seed, TABLE, labels, probabilities, doubt, structures, quality or Verdict())

    return label


@pytest.fixture(scope="session")
def ball():
    """A ball of seed voxels around a centre, on a grid whose axes are scaled, reordered and turned as asked."""

    def make(spacing=(2, 2, 2), order=(0, 1, 2), turn=(0, 0, 0), centre=(-40, 25, 60)):
        affine = np.eye(4)
        affine[:3, :3] = (Rotation.from_rotvec(turn).as_matrix() * spacing)[:, order]
        affine[:3, 3] = centre - affine[:3, :3] @ [12.5, 13.5, 14.5]
        grid = Grid((26, 28, 30), affine)
        ijk = np.indices(grid.shape).reshape(3, -1).T
        return Seed.of_voxels(grid, ijk[np.linalg.norm(grid.world(ijk) - centre, axis=1) < 11])

    return make


@pytest.fixture(scope="session")
def pair(ball, label_seed):
    """Two sides with all that a model's results have. The right one is higher, as in a tilted head, and flagged."""

    def side(name, centre, reasons, share):
        found = label_seed(ball(centre=centre), Verdict(reasons, ("Shape.",), {"scan_share": share}, ("Few people.",)))
        more = {"volume_lo": 100, "volume_hi": 3000, "radius_mm": 3.5, "atlas_shift_mm": 1.7}
        provenance = {
            "Subject": "P042",
            "Side": name,
            "Date": "2026-03-04",
            "Model": {"Kind": "ard", "Digest": "abc123"},
        }
        return replace(found, structures=tuple(replace(s, **more) for s in found.structures), provenance=provenance)

    return side("left", (-13, 25, 60), (), 0.31), side("right", (13, 25, 66), ("Too few streamlines.",), 0.12)


@pytest.fixture(scope="session")
def read_pdf():
    """The text of each page, with single spaces between words, and the pixels of the first page."""
    if not shutil.which("pdftotext"):
        pytest.skip("poppler's pdftotext is not on PATH")

    def read(path):
        text = subprocess.run(["pdftotext", "-layout", path, "-"], capture_output=True, check=True).stdout.decode()
        subprocess.run(["pdftoppm", "-r", "70", "-singlefile", path, path], check=True)
        return [" ".join(page.split()) for page in text.split("\f")[:-1]], np.asarray(Image.open(f"{path}.ppm"))

    return read


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page logs anything or asks for anything but itself."""
    contexts, noise = [], []

    def go(path, phone=False):
        size = {"width": 390, "height": 800} if phone else {"width": 1200, "height": 900}
        contexts.append(browser.new_context(viewport=size, has_touch=phone, offline=True))
        page = contexts[-1].new_page()
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())
        return page

    yield go
    for context in contexts:
        context.close()
    assert not noise


@pytest.fixture(scope="session")
def out_of_sight():
    """The text of the page's cells, pictures and controls that reach beyond the window's sides."""
    script = """(all) => all.filter((e) => { const box = e.getBoundingClientRect();
        return box.width && (box.left < 0 || box.right > innerWidth); }).map((e) => e.outerHTML)"""
    return lambda page: page.locator("td, th, dd, li, img, svg, button, input, .slice").evaluate_all(script)
