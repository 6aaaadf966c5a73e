import nibabel as nib
import numpy as np
from bench_commands import dense_cohort

import neuroparc


def test_dense_profiles_train_parcellate_and_show_their_weights_as_maps(tmp_path):
    table = dense_cohort(tmp_path, 3, 3.0, 1200)
    table.write_text(table.read_text().rpartition("\n")[0])
    path, unseen = neuroparc.train(table, model="spike-slab").save(tmp_path / "model.npz"), tmp_path / "sub-03"
    found = neuroparc.parcellate(path, unseen / "lq", seed=unseen / "seed.nii.gz").labels_img.get_fdata()
    truth = nib.load(unseen / "labels.nii.gz").get_fdata()
    assert np.mean((found == truth)[truth > 0]) > 0.65

    rows = [row for row in neuroparc.explain(path, tmp_path / "learned") if row["quality"] == "high"]
    best = max(rows, key=lambda row: row["relevance"])
    maps = nib.as_closest_canonical(nib.load(tmp_path / "learned" / "relevance-high.nii.gz")).get_fdata()
    there = maps[tuple(map(int, best["target"].split("-")[1:]))]
    assert len(rows) == 1200
    np.testing.assert_allclose(there, list(best.values())[2:], rtol=1e-5)
