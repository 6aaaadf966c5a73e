import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from neuroparc.atlas.frame import learn_frame
from neuroparc.atlas.learned import learn_atlas
from neuroparc.atlas.supplied import class_probabilities
from neuroparc.atlas.template import Template, average, fit_warp, warped
from neuroparc.data.geometry import Grid, Seed
from neuroparc.errors import InputError
from neuroparc.settings import SETTINGS

STEP = 0.125


def egg(voxel=2.0, stretch=(1, 1, 1), centre=(0, 0, 0)):
    affine = np.diag([voxel, voxel, voxel, 1])
    affine[:3, 3] = np.array(centre) - 30
    grid = Grid((int(60 / voxel),) * 3, affine)
    x, y, z = ((grid.world(np.argwhere(np.ones(grid.shape))) - centre) / stretch).T
    return Seed.of_mask(grid, (((x - 0.3 * y) / 10) ** 2 + (y / 18) ** 2 + (z / 11) ** 2 < 1).reshape(grid.shape))


def test_interpolation_and_slopes_equal_scipy():
    rng = np.random.default_rng(0)
    template, place = (
        Template(np.array([-1, 0, 1.0]), STEP, rng.random((5, 6, 7, 1), np.float32)),
        rng.random((50, 3)) / 2.1,
    )

    def oracle(points):
        return ndimage.map_coordinates(template.values[..., 0].astype(float), points.T / STEP, order=1)

    assert_allclose(template.at(place + template.origin)[:, 0], oracle(place), atol=1e-5)
    slopes = np.column_stack([(oracle(place + 1e-7 * axis) - oracle(place)) / 1e-7 for axis in np.eye(3)])
    assert_allclose(template.slopes(place + template.origin)[..., 0], slopes, atol=1e-3)


def test_a_warp_recovers_a_shift():
    place, shift = np.random.default_rng(0).uniform(-1, 1, (6000, 3)), np.array([0.1, -0.15, 0.05])

    def pattern(u):
        return np.hstack([np.sin(3 * u), np.cos(3 * u)])

    template, inner = average([place], [pattern(place)], 0.08, SETTINGS), place[:900] * 0.7
    warp = fit_warp(template, inner, pattern(inner + shift), np.ones(900), 0.001, SETTINGS)
    assert np.abs(warped(inner, warp) - inner - shift).mean() < 0.02


@pytest.mark.parametrize("other", [{"voxel": 1.0}, {"stretch": (1.2, 0.9, 1.1)}, {"centre": (40, -7, 3)}])
def test_the_frame_undoes_size_position_and_resolution(other):
    frame, seed = learn_frame([egg()], SETTINGS), egg(**other)
    original = (seed.xyz - other.get("centre", 0)) / other.get("stretch", 1)
    assert np.linalg.norm(frame.locate(seed).place * frame.radius - original, axis=1).mean() < 1.0


def test_the_frame_never_mirrors():
    seed = egg(stretch=(-1, 1, 1))
    assert np.corrcoef(learn_frame([egg()], SETTINGS).locate(seed).place[:, 0], seed.xyz[:, 0])[0, 1] > 0.5


def test_an_atlas_holds_each_labels_frequency_among_subjects():
    place = np.random.default_rng(0).uniform(-1, 1, (3000, 3))
    usual = (place[:, 1] > 0) * 1
    atlas = learn_atlas([place] * 4, [usual] * 3 + [np.where(place[:, 0] > 0.4, 2, usual)], 3, SETTINGS)
    assert atlas.at(np.array([[0.8, 0.6, 0.0]]))[0] == pytest.approx([0, 3 / 4, 1 / 4], abs=0.05)


def test_a_supplied_atlas_gains_a_background_and_must_fit_the_labels():
    maps = np.array([[0.2, 0.3], [0.0, 0.0]])
    assert_allclose(
        class_probabilities(maps, np.array([0, 4, 9]), "a", SETTINGS), [[0.5, 0.2, 0.3], [1, 0, 0]], atol=0.005
    )
    with pytest.raises(InputError, match=r"a\.nii: .*2 volume.*3 label"):
        class_probabilities(maps, np.array([1, 2, 3]), "a.nii", SETTINGS)
