from base64 import b64decode
from io import BytesIO

import nibabel as nib
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from nilearn.image import resample_img
from PIL import Image

from neuroparc.views.scene import Scene, focus, rows_shown
from neuroparc.views.thumbnail import PIXELS, thumbnail

grids = st.fixed_dictionaries(
    {
        "spacing": st.tuples(*[st.sampled_from([-2.0, -1.25, 1.0, 3.0])] * 3),
        "order": st.permutations([0, 1, 2]),
        "turn": st.tuples(*[st.floats(-0.7, 0.7)] * 3),
    }
)


def test_a_scene_is_nearest_neighbour_resampling(ball):
    seed = ball((-2, 1.5, 2.5), (1, 2, 0), (0.31, 0.2, -0.5))
    scene, numbers = Scene((seed,), 3), np.arange(1, len(seed) + 1, dtype=np.float32)
    stored = nib.Nifti1Image(seed.unmask(numbers), seed.grid.affine)
    expected = resample_img(stored, scene.grid.affine, scene.grid.shape, interpolation="nearest").get_fdata()
    assert np.mean(scene.image(numbers).get_fdata() != expected) < 1e-5
    assert len(np.unique(scene.rows)) == len(seed) + 1


def test_upright_seeds_are_divided_exactly(ball):
    scene = Scene((ball((-2, 2, 2)), ball(centre=(-16, 25, 64))), 5)
    assert set(np.bincount(scene.rows[scene.rows >= 0])) == {round(2 / scene.grid.spacing[0]) ** 3}


@settings(max_examples=15)
@given(grids)
def test_a_thumbnail_is_upright_however_the_grid_is_stored(ball, label_seed, grid):
    found = label_seed(ball(**grid))
    assert (rows_shown(found.seed, found.seed.xyz) == np.arange(len(found.seed))).all()
    assert found.labels[rows_shown(found.seed, focus(found)[None])]
    pixels = np.asarray(Image.open(BytesIO(b64decode(thumbnail(found)))).convert("RGB"))[:PIXELS, 2 * PIXELS :]
    red, blue, front = (
        np.argwhere((pixels == colour).all(axis=2)).mean(axis=0) for colour in ((255, 0, 0), (0, 0, 255), (255, 0, 255))
    )
    assert red[1] < blue[1] and front[0] < red[0]
    assert len(np.unique(pixels.reshape(-1, 3), axis=0)) == 4
