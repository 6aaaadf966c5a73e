import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, LabelAxis
from scipy.spatial import Delaunay

from neuroparc import InputError, load_model
from neuroparc.cohort.neighbours import cohort_graph
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.targets import numbered
from neuroparc.errors import InputWarning
from neuroparc.io.profiles import read_profiles

POINTS = 3 * np.argwhere(np.ones((6, 5))) + 2 * np.random.default_rng(0).random((30, 2))
FACES = Delaunay(POINTS).simplices
USED = np.arange(3, 30)  # the first vertices are a medial wall
AFFINE, MASK = np.diag([2.0, 2, 2, 1]), np.pad(np.ones((4, 4, 4), bool), 2)
CORTEX = BrainModelAxis.from_surface(USED, 30, "cortex_left") + BrainModelAxis.from_surface(USED, 30, "cortex_right")


def mesh(path, structure=None, extra=0):
    xyz = np.pad(POINTS, ((0, extra), (0, 1))).astype(np.float32)
    arrays = [nib.gifti.GiftiDataArray(xyz, "pointset"), nib.gifti.GiftiDataArray(FACES, "triangle")]
    meta = nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    nib.GiftiImage(darrays=arrays, meta=meta).to_filename(path)
    return path


def dconn(seed=0):
    """From a thalamus, whose halves reach opposite cortices, to both of these and to three voxels in a row."""
    row = BrainModelAxis("putamen_left", voxel=[[0, 0, k] for k in range(3)], affine=AFFINE, volume_shape=MASK.shape)
    rate = 2 + 8 * ((np.arange(64) < 32)[:, None] == (np.arange(57) < 27))
    counts = np.random.default_rng(seed).poisson(rate).astype(np.float32)
    return nib.Cifti2Image(counts, (BrainModelAxis.from_mask(MASK, "thalamus_left", AFFINE), CORTEX + row))


@pytest.fixture(scope="module")
def dense():
    return read_profiles(dconn(), nib.Nifti1Image(MASK.astype(np.uint8), AFFINE))


def regional(targets):
    values = np.random.default_rng(0).poisson(5, (64, len(targets))).astype(np.float32)
    return Profiles(values, Seed.of_mask(Grid(MASK.shape, AFFINE), MASK), targets)


def named_edges(scan, surfaces=(), atlas=None):
    graph, names = cohort_graph([scan], surfaces, atlas), scan.targets.names
    assert (graph.lengths > 0).all()
    return {frozenset((names[a], names[b])): mm for (a, b), mm in zip(graph.edges, graph.lengths, strict=True)}


def sides_of_triangles():
    return {(a, b) for face in FACES for a in face for b in face if 3 <= a < b}


def cortical(side):
    return {
        frozenset((f"cortex_{side}-{a}", f"cortex_{side}-{b}")): np.linalg.norm(POINTS[a] - POINTS[b])
        for a, b in sides_of_triangles()
    }


def test_vertices_join_along_their_meshes_and_voxels_on_their_grid(dense, tmp_path):
    surfaces = mesh(tmp_path / "a.surf.gii", "CortexRight"), mesh(tmp_path / "S1.L.midthickness.surf.gii")
    voxels = {frozenset((f"voxel-0-0-{k}", f"voxel-0-0-{k + 1}")): 2 for k in (0, 1)}
    assert named_edges(dense, surfaces) == pytest.approx(cortical("left") | cortical("right") | voxels, rel=1e-5)


def test_vertices_without_a_mesh_join_by_coactivation(dense, tmp_path):
    with pytest.warns(InputWarning, match="cortex_right"):
        edges = named_edges(dense, [mesh(tmp_path / "a.surf.gii", "CortexLeft")])
    assert {edge for edge in edges if all("left" in name for name in edge)} == set(cortical("left"))
    for found in (edges, named_edges(dense)):
        assert set().union(*found) == set(dense.targets.names)


@pytest.mark.parametrize(
    ("meshes", "cause"),
    [([(None, 0)], "does not say whether"), ([("CortexLeft", 1)], "31 vertices"), ([("CortexLeft", 0)] * 2, "second")],
)
def test_a_mesh_that_cannot_be_placed_is_refused(dense, tmp_path, meshes, cause):
    with pytest.raises(InputError, match=cause):
        cohort_graph([dense], [mesh(tmp_path / "mesh.surf.gii", *details) for details in meshes], None)


def test_regions_are_found_in_an_atlas_by_name_value_or_order(tmp_path):
    atlas = tmp_path / "atlas.nii.gz"
    nib.Nifti1Image(np.int16([5, 9, 2, 7])[:, None, None] * np.ones((1, 2, 2), np.int16), AFFINE).to_filename(atlas)
    (tmp_path / "atlas.tsv").write_text("index\tname\n2\tc\n5\ta\n7\td\n9\tb\n")
    by_order = numbered(4).names
    for targets, chain in [
        (Targets(tuple("dbac")), "abcd"),
        (Targets(tuple("9275")), "5927"),
        (numbered(4), [by_order[i] for i in (1, 3, 0, 2)]),
    ]:
        assert named_edges(regional(targets), atlas=atlas) == {frozenset(chain[i : i + 2]): 2 for i in range(3)}
    with pytest.warns(InputWarning, match="no region for x"):
        assert any("x" in edge for edge in named_edges(regional(Targets(tuple("abcx"))), atlas=atlas))
    with pytest.raises(InputError, match="none of its regions"):
        cohort_graph([regional(Targets(tuple("xyz")))], (), atlas)
    with pytest.raises(InputError, match="not surface vertices"):
        cohort_graph([regional(numbered(4))], [mesh(tmp_path / "mesh.surf.gii")], None)


def test_parcels_of_a_dlabel_touch_along_the_mesh(tmp_path):
    parcel, names = 1 + (POINTS[:, 0] // 5).astype(int), "?abcd"
    table = LabelAxis(["parcels"], [{value: (name, (0, 0, 0, 1)) for value, name in enumerate(names)}])
    atlas = nib.Cifti2Image(np.float32([parcel[USED]]), (table, CORTEX[: len(USED)]))
    expected = {frozenset((names[parcel[a]], names[parcel[b]])) for a, b in sides_of_triangles()}
    found = named_edges(regional(Targets(tuple("dcba"))), [mesh(tmp_path / "mesh.surf.gii")], atlas)
    assert set(found) == {edge for edge in expected if len(edge) == 2}


def test_the_command_trains_with_meshes(cli, tmp_path):
    labels = MASK * np.where(np.arange(8) < 4, 1, 2)[:, None, None]
    for name, values in (("seed", MASK), ("labels", labels)):
        nib.Nifti1Image(values.astype(np.uint8), AFFINE).to_filename(tmp_path / f"{name}.nii")
    for number in (1, 2):
        dconn(number).to_filename(tmp_path / f"{number}.dconn.nii")
    rows = "".join(f"{number}\tseed.nii\t{number}.dconn.nii\tlabels.nii\n" for number in (1, 2))
    (tmp_path / "cohort.tsv").write_text(f"subject\tseed\thq\tlabels\n{rows}")
    surfaces = [word for side in "LR" for word in ("--target-surface", mesh(tmp_path / f"hemi-{side}.surf.gii"))]
    done = cli("train", tmp_path / "cohort.tsv", "--model", "structured-ard", *surfaces, "-o", tmp_path / "model.npz")
    assert "co-activation" not in done.stderr
    assert len(load_model(tmp_path / "model.npz").targets) == 57
