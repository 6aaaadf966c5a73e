"""How often `label` flags sound scans and mixed-up ones, and how a loss of streamlines shows in its numbers.

python scripts/label_checks.py ../shared/data
"""

import argparse
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from neuroparc import label
from neuroparc.checks.streamlines import members_by_name
from neuroparc.data.sides import OTHER_SIDE
from neuroparc.io.profiles import read_profiles


def scans(data: Path):
    """Each scan of every cohort, with its cohort's name, the zones to label it by, and its side."""
    for cohort, zones in (("clinical", "desikan"), ("tracked", "schaefer"), ("hcp-zones", "destrieux")):
        for path in sorted(data.glob(f"{cohort}/sub-*/**/[hl]q*.nii.gz")):
            if (seed := path.with_name("seed.nii.gz")).exists():
                scan = read_profiles(path, seed, targets=data / cohort / "targets.tsv")
                yield cohort, scan, zones, "right" if path.parent.name == "right" else "left"
    for seed in sorted(data.glob("hcp-vim/*/roi/left/tha*.nii.gz")):
        yield "hcp-vim", read_profiles(seed.parents[2] / "streamlines/left", seed), "destrieux", "left"


def report_flags(data: Path) -> None:
    rng, flagged, measures = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for cohort, scan, zones, side in scans(data):
        quality = label(scan, zones=zones, side=side).quality
        flagged["sound", cohort].append(quality.flagged)
        for name, value in quality.measures.items():
            measures[name].append(value)
        faults = {
            "rows shuffled": rng.permutation(scan.values),
            "targets shuffled": rng.permutation(scan.values, axis=1),
            "names off by one": np.roll(scan.values, 1, axis=1),
        }
        for fault, values in faults.items():
            flagged[fault, cohort].append(label(replace(scan, values=values), zones=zones, side=side).quality.flagged)
        if cohort == "clinical":  # elsewhere the names give the side, and the wrong one is refused
            flagged["wrong side", cohort].append(label(scan, zones=zones, side=OTHER_SIDE[side]).quality.flagged)
            values = scan.values * np.where(members_by_name(scan.targets, ["motor"])[:, 0], 0.01, 1)
            flagged["99% of motor gone", cohort].append(
                label(replace(scan, values=values), zones=zones).quality.flagged
            )
    for (fault, cohort), found in sorted(flagged.items()):
        print(f"{fault}, {cohort}: {sum(found)} of {len(found)} flagged")
    for name, values in measures.items():
        print(f"{name} of sound scans: {min(values):.2f} to {max(values):.2f}")


def report_halving(folder: Path, zone: str = "sensorimotor") -> None:
    """Every second subject loses half of the zone's streamlines."""
    for quality in ("hq", "lq"):
        found = []
        for number, subject in enumerate(sorted(folder.glob("sub-*"))):
            scan = read_profiles(subject / f"{quality}.nii.gz", subject / "seed.nii.gz", targets=folder / "targets.tsv")
            halved = members_by_name(scan.targets, [zone])[:, 0] & bool(number % 2)
            result = label(replace(scan, values=scan.values * np.where(halved, 0.5, 1)), zones=folder / "targets.tsv")
            found += [(item.streamline_share, item.seed_share) for item in result.structures if item.name == zone]
        streamlines, volume = np.mean(found[1::2], axis=0) / np.mean(found[::2], axis=0)
        print(f"{quality}, halved over untouched: streamline_share {streamlines:.2f}, seed_share {volume:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    warnings.simplefilter("ignore")
    report_flags(data)
    report_halving(data / "tracked")
