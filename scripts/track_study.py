"""The accuracy, invariance and fault detection of `track` on real heads, as docs/track.md reports them.

    python scripts/track_study.py CLINICAL [accuracy] [invariance] [faults]

CLINICAL has a folder sub-* for each head, with lq*_dwi.nii.gz, aparc+aseg.nii.gz and, for some, left/labels.nii.gz.
"""

import sys
import warnings
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import neuroparc
from neuroparc.connectivity.diffusion.axes import CORRECTIONS
from neuroparc.connectivity.diffusion.faults import check_axes, place
from neuroparc.connectivity.diffusion.fibres import anisotropy
from neuroparc.connectivity.diffusion.images import summarise
from neuroparc.connectivity.diffusion.signal import read_signal
from neuroparc.data.sides import SIDES
from neuroparc.io import freesurfer
from neuroparc.io.freesurfer import read_segmentation
from neuroparc.io.gradients import read_diffusion
from neuroparc.io.profiles import read_profiles


def segmentation_of(dwi):
    return dwi.with_name("aparc+aseg.nii.gz")


def zones(profiles):
    """Each seed voxel's position, and its zone by the rule."""
    return profiles.seed.xyz, np.asarray(neuroparc.label(profiles, zones="desikan").labels)


def tracked(dwi, **options):
    found = neuroparc.track(dwi, **options).profiles
    if flags := {flag for profiles in found.values() for flag in profiles.flags}:
        print("  flagged:", *flags)
    return [zones(found[side]) for side in SIDES]


def dice(found, reference):
    """The mean over both sides and the reference's zones, at the reference's voxels that the other seed has too."""
    scores = []
    for (xyz, labels), (reference_xyz, truth) in zip(found, reference, strict=True):
        distance, nearest = KDTree(xyz).query(reference_xyz)
        a, b = labels[nearest][distance < 1.8], truth[distance < 1.8]
        scores.append(np.mean([2 * np.sum((a == k) & (b == k)) / (np.sum(a == k) + np.sum(b == k)) for k in set(b)]))
    return float(np.mean(scores))


def accuracy(scans):
    """Our profiles and MRtrix3's, against the labels and between one head's scans."""

    def by_mrtrix(dwi):
        stacks = [dwi.parent / side / dwi.name.replace("_dwi", "") for side in SIDES]
        table = dwi.parents[1] / "targets.tsv"
        return [zones(read_profiles(stack, stack.with_name("seed.nii.gz"), targets=table)) for stack in stacks]

    def labels(head):
        images = [nib.load(head / side / "labels.nii.gz") for side in SIDES]
        arrays = [np.asarray(image.dataobj) for image in images]
        return [
            (nib.affines.apply_affine(i.affine, np.argwhere(a)), a[a > 0]) for i, a in zip(images, arrays, strict=True)
        ]

    makers = {
        "MRtrix3": by_mrtrix,
        "track --aligned --streamlines 60": lambda dwi: tracked(
            dwi, segmentation=segmentation_of(dwi), aligned=True, streamlines=60
        ),
        "track": lambda dwi: tracked(dwi, segmentation=segmentation_of(dwi)),
    }
    for name, make in makers.items():
        maps = {dwi: make(dwi) for dwi in scans}
        heads = {dwi.parent for dwi in scans if (dwi.parent / "left" / "labels.nii.gz").exists()}
        scores = [np.mean([dice(maps[dwi], labels(head)) for dwi in scans if dwi.parent == head]) for head in heads]
        repeated = Counter(dwi.parent for dwi in scans).most_common(1)[0][0]
        repeats = [dice(maps[a], maps[b]) for a, b in combinations(scans, 2) if a.parent == b.parent == repeated]
        sides = [side for pair in maps.values() for side in pair]
        ordered = [np.all(np.diff([xyz[found == k, 1].mean() for k in (1, 3, 5)]) < 0) for xyz, found in sides]
        print(
            f"{name}: Dice {np.mean(scores):.3f}, repeats {np.mean(repeats):.3f}, in order {sum(ordered)}/{len(sides)}"
        )


def moved(image, degrees, shift, axis=(1, 1, 1)):
    """The image with another position in its header, and the transform that took it there."""
    direction = np.array(axis) / np.linalg.norm(axis)
    motion = nib.affines.from_matvec(
        Rotation.from_rotvec(degrees * direction, degrees=True).as_matrix(), shift * direction
    )
    return nib.Nifti1Image(np.asarray(image.dataobj), motion @ image.affine), motion


def like_recon_all(image):
    """Cortex thinned to 3 mm with empty sulci, on FreeSurfer's 256-voxel grid, 80 mm and 25 degrees away."""
    codes = np.asarray(image.dataobj).copy()
    codes[(codes > 1000) & (ndimage.distance_transform_edt(~np.isin(codes, (2, 41))) > 3)] = 0
    far, motion = moved(nib.Nifti1Image(codes, image.affine), 25, 80, (1, 0.3, -0.4))
    axes = np.array([[-1, 0, 0], [0, 0, 1], [0, -1, 0]])
    middle = nib.affines.apply_affine(far.affine, np.array(codes.shape) / 2)
    affine = nib.affines.from_matvec(axes, middle - axes @ np.full(3, 128))
    conformed = ndimage.affine_transform(codes, np.linalg.solve(far.affine, affine), 0, (256,) * 3, order=0)
    return nib.MGHImage(conformed.astype(np.int32), affine), motion


def as_desikan(image):
    """DKT's codes, with the three regions that Desikan adds cut out of their neighbours."""
    codes = np.asarray(image.dataobj).astype(np.int32)
    for side in (1000, 2000):
        for new, neighbours, forward in ((32, (14, 27, 28), 1), (33, (6, 9, 15, 30), 1), (1, (15, 30), -1)):
            voxels = np.argwhere(np.isin(codes, np.add(side, neighbours)))
            ahead = forward * nib.affines.apply_affine(image.affine, voxels)[:, 1]
            codes[tuple(voxels[ahead > np.quantile(ahead, 0.93)].T)] = side + new
    return nib.Nifti1Image(codes, image.affine)


def as_destrieux(image):
    """Each shared group cut into its Destrieux regions, with that atlas's other borders around the precentral gyrus."""
    dkt = np.asarray(image.dataobj).astype(np.int32)
    codes, table = dkt.copy(), freesurfer.regions()
    for group in {region.group for region in table.values() if region.atlas == "destrieux"}:
        members = [code for code, region in table.items() if region.group == group]
        voxels = np.argwhere(np.isin(dkt, members))
        voxels = voxels[nib.affines.apply_affine(image.affine, voxels)[:, 1].argsort()]
        parts = [code for code in members if table[code].atlas == "destrieux"]
        for code, part in zip(parts, np.array_split(voxels, len(parts)), strict=True):
            codes[tuple(part.T)] = code
    for side in (1000, 2000):
        destrieux, precentral = 10100 + side, dkt == side + 24
        codes[dkt == side + 3] = destrieux + 15  # the caudal middle frontal gyrus joins G_front_middle
        for sulcus, neighbours in ((46, (22,)), (69, (18,)), (70, (3, 28))):  # each sulcus takes both of its banks
            other = np.isin(dkt, np.add(side, neighbours))
            near = [ndimage.binary_dilation(bank, iterations=4) for bank in (precentral, other)]
            codes[(precentral | other) & near[0] & near[1]] = destrieux + sulcus
    return nib.Nifti1Image(codes, image.affine)


def invariance(scans):
    """The starter's maps after a change that should not matter, against those of the unchanged head."""
    scores, flagged = {}, Counter()

    def maps(results, motion=None):
        back = np.eye(4) if motion is None else np.linalg.inv(motion)
        return [(nib.affines.apply_affine(back, result.seed.xyz), np.asarray(result.labels)) for result in results]

    for dwi in (dwi for dwi in scans if dwi.name.startswith("lq1")):
        image, regions = nib.load(dwi), nib.load(segmentation_of(dwi))
        bval, bvec = (Path(str(dwi).replace(".nii.gz", ending)) for ending in (".bval", ".bvec"))
        vectors, (shifted, motion), (conformed, far) = np.loadtxt(bvec), moved(regions, 10, 10), like_recon_all(regions)
        tilted, tilt = moved(regions, 30, 0, (1, 0, 0))
        back = np.linalg.solve(shifted.affine, regions.affine)
        resampled = ndimage.affine_transform(np.asarray(regions.dataobj), back, order=0)
        with TemporaryDirectory() as folder:
            np.savetxt(transposed := Path(folder, "transposed"), vectors.T)
            np.savetxt(turned := Path(folder, "turned"), vectors[[2, 0, 1]])
            cases = {  # what changes, and where that moves the segmentation
                "the other handedness": ({"source": image.as_reoriented([[0, -1], [1, 1], [2, 1]])}, None),
                "another axis order": ({"source": image.as_reoriented([[1, 1], [2, 1], [0, 1]]), "bvec": turned}, None),
                "transposed vectors": ({"bvec": transposed}, None),
                "five times the streamlines": ({"streamlines": 1000}, None),
                "--aligned": ({"aligned": True}, None),
                "moved in the header": ({"segmentation": shifted}, motion),
                "tilted by 30 degrees": ({"segmentation": tilted}, tilt),
                "moved and resampled": ({"segmentation": nib.Nifti1Image(resampled, regions.affine)}, motion),
                "like recon-all's, DKT": ({"segmentation": conformed}, far),
                "like recon-all's, Desikan": ({"segmentation": like_recon_all(as_desikan(regions))[0]}, far),
                "like recon-all's, Destrieux": ({"segmentation": like_recon_all(as_destrieux(regions))[0]}, far),
            }
            plain = {"source": dwi, "segmentation": regions, "bval": bval, "bvec": bvec, "streamlines": 200}
            cases, found = {"unchanged": ({}, None)} | cases, {}
            for name, (changes, displacement) in cases.items():
                results = neuroparc.run(**plain | changes)
                found[name] = maps(results, displacement)
                scores.setdefault(name, []).append(dice(found[name], found["unchanged"]))
                for result in (result for result in results if result.quality.reasons):
                    flagged[name] += 1
                    print(f"  {name}:", *result.quality.reasons)
        for atlas in ("Desikan", "Destrieux"):
            pair = (found[f"like recon-all's, {name}"] for name in (atlas, "DKT"))
            scores.setdefault(f"{atlas} against DKT", []).append(dice(*pair))
        print(dwi.parent.name, *(f"{own[-1]:.2f}" for own in scores.values()), flush=True)
    for name, own in scores.items():
        print(f"{name}: mean {np.mean(own):.3f}, least {min(own):.3f}, {flagged[name]} thalami flagged")


def outcome(check, *arguments, **options):
    """Whether a check passes, flags or refuses, and its text."""
    try:
        flags = check(*arguments, **options)
    except neuroparc.InputError as error:
        return "refused", str(error)
    return "flagged" if flags else "passed", " ".join(flags)


def faults(scans):
    counts, rng = {}, np.random.default_rng(0)
    heads = {path: read_segmentation(path) for path in map(segmentation_of, scans)}
    for dwi in scans:
        scan, own = read_diffusion(dwi), heads[segmentation_of(dwi)]
        signal, summary = read_signal(scan, own, np.eye(4)), summarise(scan)
        axes = signal.rotation @ scan.table_axes
        tables = {name: signal.vectors @ (axes @ fix.T @ np.linalg.inv(axes)).T for name, fix in CORRECTIONS.items()}
        for name, vectors in (tables | {"shuffled": rng.permutation(signal.vectors)}).items():
            tensors = anisotropy(signal.values, vectors, scan.bvals[scan.weighted], scan.shells)
            verdict, text = outcome(check_axes, scan, signal, tensors)
            case = {"": "right axes", "shuffled": "shuffled vectors"}.get(name, "wrong axes")
            counts.setdefault(case, Counter())[verdict + ", correction named" * (f": {name}." in text)] += 1
        mirror = replace(summary.grid, affine=np.diag([-1, 1, 1, 1]) @ summary.grid.affine)
        pairs = [("own segmentation", summary, own), ("mirrored scan", replace(summary, grid=mirror), own)]
        pairs += [("another's segmentation", summary, other) for other in heads.values() if other is not own]
        for case, *pair in pairs:
            verdict, _ = outcome(lambda *pair: place("", *pair, aligned=False)[1], *pair)
            counts.setdefault(case, Counter())[verdict] += 1
    for case, verdicts in counts.items():
        print(f"{case}: {dict(verdicts)}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Targets left out")
    for study in (accuracy, invariance, faults):
        if study.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            study(sorted(Path(sys.argv[1]).glob("sub-*/lq*_dwi.nii.gz")))
