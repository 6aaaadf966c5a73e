"""The plain rule, the shares of streamlines, and the structure where two connections meet."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from neuroparc import InputError, label
from neuroparc.checks.streamlines import with_streamline_shares
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.io.profiles import read_profiles
from neuroparc.io.tables import write_table
from neuroparc.simulation.diffusion import simulate_cohort

SCAN = simulate_cohort(np.random.default_rng(0), 1, voxel_size=3, n_targets=18)[0][0].high.profiles
MOTOR = np.array(SCAN.targets.zones) == "motor"
BOX = Seed.of_mask(Grid((10, 15, 9), nib.affines.from_matvec(2 * np.eye(3), (-22, -32, -2))), np.ones((10, 15, 9)))
VIM = np.array([-15.0, -19.0, 3.0])


def biggest(row):
    best = 0
    for column, value in enumerate(row):
        best = column if value > row[best] else best
    return best + 1 if any(row) else 0


def test_the_plain_rule_gives_ties_to_the_first_and_nothing_to_an_empty_voxel(tmp_path):
    counts = np.random.default_rng(0).poisson(0.5, (len(BOX), 4)).astype(np.float32)
    scan = Profiles(counts, BOX, Targets(("d", "c", "b", "a")))
    result = label(scan, method="biggest")
    assert result.labels.tolist() == list(map(biggest, counts)) and 0 in result.labels
    assert [item.name for item in result.table] == list("dcba")
    np.testing.assert_allclose([s.streamline_share for s in result.structures], counts.sum(0) / counts.sum(), rtol=1e-6)
    write_table(tmp_path / "z.tsv", [{"name": name, "zone": zone} for name, zone in zip("abcd", "xyxy", strict=True)])
    pooled = np.column_stack([counts[:, 3] + counts[:, 1], counts[:, 2] + counts[:, 0]])
    assert label(scan, zones=tmp_path / "z.tsv", method="biggest").labels.tolist() == list(map(biggest, pooled))


def motor(scan, gain):
    result = label(replace(scan, values=scan.values * np.where(MOTOR, gain, 1)), zones="desikan")
    return next(item for item in result.structures if item.name == "motor"), result.quality


def test_lost_streamlines_show_in_the_share_and_not_in_the_volume():
    (whole, sound), (half, fair), (little, poor) = (motor(SCAN, gain) for gain in (1, 0.5, 0.01))
    own, rest = SCAN.values[:, MOTOR].sum(), SCAN.values[:, ~MOTOR].sum()
    assert half.streamline_share == pytest.approx(own / 2 / (own / 2 + rest), rel=1e-5)
    assert whole.volume_mm3 == little.volume_mm3 and not sound.flagged and not fair.flagged
    assert len(poor.reasons) == 1 and "Almost none" in poor.reasons[0] and "motor (0." in poor.reasons[0]


def test_a_models_structures_take_their_namesake_zones_share():
    known = motor(SCAN, 1)[0]
    structures = [replace(known, name=name, streamline_share=-1) for name in ("Motor", "Vim")]
    shares = [
        [item.streamline_share for item in with_streamline_shares(structures, scan)]
        for scan in (SCAN, replace(SCAN, signed=True), replace(SCAN, targets=Targets(SCAN.targets.names)))
    ]
    np.testing.assert_allclose(shares, [[known.streamline_share, np.nan], [np.nan] * 2, [np.nan] * 2])


def test_halving_a_zones_streamlines_in_half_of_a_cohort_shows_at_about_its_full_size(shared):
    table, shares = shared / "tracked/targets.tsv", []
    for number, folder in enumerate(sorted(shared.glob("tracked/sub-*"))):
        scan = read_profiles(folder / "lq.nii.gz", folder / "seed.nii.gz", targets=table)
        gains = np.where(np.array(scan.targets.zones) == "sensorimotor", 0.5 if number % 2 else 1, 1)
        result = label(replace(scan, values=scan.values * gains), zones=table)
        assert not result.quality.flagged
        shares += [item.streamline_share for item in result.structures if item.name == "sensorimotor"]
    assert 0.45 < np.mean(shares[1::2]) / np.mean(shares[::2]) < 0.65


def tract(offset):
    return 100 * np.exp(-np.square(BOX.xyz - VIM - offset).sum(axis=1) / 30)


def scan_of(**targets):
    return Profiles(np.column_stack(list(targets.values())), BOX, Targets(tuple(targets)))


@pytest.mark.parametrize(
    "names",
    [
        ("ctx-lh-precentral", "Right-Cerebellum-Cortex", "ctx-rh-precentral", "ctx-lh-postcentral"),
        ("11129", "7", "12129", "11128"),
        ("lh.G_precentral", "dentate_R", "rh.G_precentral", "S_central"),
    ],
)
def test_the_vim_is_one_piece_between_the_two_tracts_whatever_their_strength(names):
    columns = (tract((0, 3, 0)), tract((0, -3, 0)) / 50, tract((6, 9, 6)) / 3, 9 * tract((0, -9, 0)))
    result = label(scan_of(**dict(zip(names, columns, strict=True))), zones="vim")
    (vim,) = result.structures
    assert (vim.index, vim.name, set(result.labels)) == (1, "Vim", {0, 1}) and abs(vim.volume_mm3 - 100) <= 4
    assert ndimage.label(result.labels_img.get_fdata())[1] == 1 and np.linalg.norm([vim.x, vim.y, vim.z] - VIM) < 1.1
    assert not result.quality.flagged and result.uncertainty.max() <= 0.5 + 1e-6


def test_any_two_zones_meet_by_option():
    scan = scan_of(precentral=tract((0, 3, 0)), postcentral=tract((0, -3, 0)), cuneus=tract((0, -9, 0)))
    (found,) = label(scan, zones="desikan", meet=("Motor", "sensory"), volume=200).structures
    assert (found.name, found.volume_mm3) == ("motor-sensory", pytest.approx(200)) and abs(found.y - VIM[1]) < 0.5
    assert label(scan, zones="desikan", meet=("motor", "sensory"), name="Border").table[0].name == "Border"


def test_a_vim_from_a_stray_streamline_is_flagged():
    scan = scan_of(precentral=tract(0), cerebellum=np.arange(len(BOX)) == 500)
    assert "to the cerebellum targets" in label(scan, zones="vim").quality.reasons[0]


@pytest.mark.parametrize(
    ("targets", "options", "cause"),
    [
        ({"precentral": tract(0), "cuneus": tract(0)}, {}, "needs targets in cerebellum"),
        ({"precentral": tract(0), "cerebellum": 0 * tract(0)}, {}, "cannot be placed"),
        ({"2024": tract(0), "47": tract(0)}, {"side": "left"}, "a seed on the right"),
        ({"a": tract(0)}, {"method": "biggest"}, "does not apply"),
        ({"a": tract(0)}, {"volume": float("nan")}, "above 0"),
        ({"a": tract(0)}, {"zones": "desikan", "meet": ("motor", "hand")}, "two different zones"),
        ({"a": tract(0)}, {"zones": "desikan", "volume": 50}, "with --meet"),
        ({"a": tract(0)}, {"zones": "desikan", "method": "ward"}, "scaled, biggest"),
    ],
)
def test_a_recipe_that_cannot_be_followed_is_refused(targets, options, cause):
    with pytest.raises(InputError, match=cause):
        label(scan_of(**targets), **{"zones": "vim"} | options)
