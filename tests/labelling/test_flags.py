"""What `label` finds wrong with a scan, with no model to compare it to."""

from dataclasses import replace

import numpy as np
import pytest

from neuroparc import InputError, label
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.errors import InputWarning
from neuroparc.io.profiles import read_profiles
from neuroparc.io.tables import write_table
from neuroparc.simulation.diffusion import simulate_cohort

SCAN = simulate_cohort(np.random.default_rng(0), 1, voxel_size=3, n_targets=18)[0][0].high.profiles
NAMED = replace(SCAN, targets=Targets(SCAN.targets.names))


def reasons(scan, **options):
    return " ".join(label(scan, **options or {"zones": "desikan"}).quality.reasons)


def flipped(scan, axis):
    """Each voxel takes the profile of the one nearest to its mirror image."""
    xyz = scan.seed.xyz - scan.seed.xyz.mean(axis=0)
    mirrored = xyz * np.where(np.arange(3) == axis, -1, 1)
    return replace(scan, values=scan.values[np.linalg.norm(xyz[:, None] - mirrored, axis=2).argmin(axis=0)])


def without(scan, name):
    kept = [name not in own for own in scan.targets.names]
    return replace(scan, values=scan.values[:, kept], targets=Targets(tuple(np.array(scan.targets.names)[kept])))


def test_a_sound_scan_is_not_flagged_and_keeps_what_its_profiles_carry():
    assert reasons(SCAN) == reasons(NAMED, zones="desikan", side="left") == reasons(SCAN, method="biggest") == ""
    quality = label(replace(SCAN, flags=("Odd.",), caveats=("Coarse.",)), zones="desikan").quality
    assert quality.reasons == ("Odd.",) and quality.caveats[0] == "Coarse."


@pytest.mark.parametrize(
    ("scan", "options", "cause"),
    [
        (replace(NAMED, values=np.random.default_rng(0).permutation(SCAN.values)), {}, "unrelated profiles"),
        (replace(NAMED, values=SCAN.values * (np.arange(len(SCAN.seed)) > 70)[:, None]), {}, "connects to no target"),
        (flipped(NAMED, 1), {}, "prefrontal at the front"),
        (flipped(NAMED, 0), {}, "do not lie lateral"),
        (NAMED, {"zones": "desikan", "side": "right"}, "do not lie lateral"),
        (flipped(SCAN, 1), {"clusters": 2}, "targets at the front"),
        (replace(SCAN, targets=replace(SCAN.targets, names=SCAN.targets.names[::-1])), {}, "where their names put"),
        (without(NAMED, "postcentral"), {}, "No target is in sensory"),
    ],
)
def test_a_mix_up_is_flagged_with_its_likely_cause(scan, options, cause):
    assert cause in reasons(scan, **options)


def test_a_target_that_the_table_expects_is_missed_and_one_of_the_other_side_is_not(tmp_path):
    rows = [
        {"name": f"{side}.{name}", "zone": zone}
        for side in ("lh", "rh")
        for name, zone in zip(SCAN.targets.names, SCAN.targets.zones, strict=True)
    ]
    write_table(tmp_path / "z.tsv", rows)
    scan = replace(SCAN, targets=Targets(tuple(f"lh.{name}" for name in SCAN.targets.names)))
    assert reasons(scan, zones=tmp_path / "z.tsv") == ""
    assert "absent, which shrinks their zones: lh.paracentral" in reasons(
        without(scan, "paracentral"), zones=tmp_path / "z.tsv"
    )


def test_targets_of_the_other_side_are_flagged_unless_the_table_asks_for_them(tmp_path):
    scan = replace(SCAN, targets=Targets(tuple(f"rh.{name}" for name in SCAN.targets.names)))
    for laterality, flagged in (("", True), ("contralateral", False)):
        pairs = zip(SCAN.targets.names, SCAN.targets.zones, strict=True)
        write_table(tmp_path / "z.tsv", [{"name": n, "zone": z, "laterality": laterality} for n, z in pairs])
        assert bool(reasons(scan, zones=tmp_path / "z.tsv", side="left")) == flagged


def test_both_thalami_are_refused_for_zones_and_flagged_for_a_rule_that_needs_no_side():
    grid = Grid((30, 30, 30), np.diag([3.0, 3, 3, 1]))
    xyz = np.vstack([SCAN.seed.xyz, SCAN.seed.xyz * (-1, 1, 1)]) + 45.01
    seed = Seed.of_voxels(grid, np.unique(grid.voxel(xyz), axis=0))
    scan = Profiles(np.ones((len(seed), len(NAMED.targets))), seed, NAMED.targets)
    for side in (None, "left"):
        with pytest.raises(InputError, match="both hemispheres"):
            label(scan, zones="desikan", side=side)
    assert "both hemispheres" in reasons(scan, method="biggest")


def test_real_scans_pass_and_fail_once_a_name_is_off_or_a_target_is_gone(shared):
    for path in sorted(shared.glob("clinical/sub-*/*/?q*.nii.gz")):
        scan = read_profiles(path, path.with_name("seed.nii.gz"), targets=shared / "clinical/targets.tsv")
        assert reasons(scan, zones="desikan", side=path.parent.name) == ""
        assert "prefrontal at the front" in reasons(replace(scan, values=np.roll(scan.values, 1, axis=1)))
    assert "absent, which shrinks their zones: precentral" in reasons(without(scan, "precentral"))


@pytest.mark.filterwarnings("error")
def test_a_target_that_the_profiles_put_in_no_zone_is_left_out_quietly():
    targets = Targets((*SCAN.targets.names, "Brain-Stem"), zones=(*SCAN.targets.zones, ""))
    scan = replace(SCAN, values=np.hstack([SCAN.values, SCAN.values[:, :1]]), targets=targets)
    assert label(scan, zones="desikan").provenance["TargetsLeftOut"]["Unmatched"] == ["Brain-Stem"]


def test_names_off_by_one_are_flagged_although_the_next_name_is_mostly_in_the_same_zone(shared):
    folder = shared / "tracked"
    scan = read_profiles(folder / "sub-01/hq.nii.gz", folder / "sub-01/seed.nii.gz", targets=folder / "targets.tsv")
    with pytest.warns(InputWarning, match="not in schaefer"):
        sound, *moved = (
            reasons(replace(scan, values=np.roll(scan.values, by, axis=1)), zones="schaefer") for by in (0, 1, -1)
        )
    assert not sound and all("moved by one place" in reason for reason in moved)
