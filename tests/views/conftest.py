import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.labels import Label
from neuroparc.data.results import Quality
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
        return Result(seed, TABLE, labels, probabilities, doubt, structures, quality or Quality())

    return label


@pytest.fixture(scope="session")
def ball():
    """A ball of seed voxels around (-40, 25, 60), on a grid whose axes are scaled, reordered and turned as asked."""

    def make(spacing=(2, 2, 2), order=(0, 1, 2), turn=(0, 0, 0)):
        affine = np.eye(4)
        affine[:3, :3] = (Rotation.from_rotvec(turn).as_matrix() * spacing)[:, order]
        affine[:3, 3] = [-40, 25, 60] - affine[:3, :3] @ [12.5, 13.5, 14.5]
        grid = Grid((26, 28, 30), affine)
        ijk = np.indices(grid.shape).reshape(3, -1).T
        return Seed.of_voxels(grid, ijk[np.linalg.norm(grid.world(ijk) - [-40, 25, 60], axis=1) < 11])

    return make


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
    page, noise = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", noise.append)

    def go(path):
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert not noise
