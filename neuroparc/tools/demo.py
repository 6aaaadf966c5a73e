"""The main job from end to end, on simulated heads."""

import logging

from neuroparc.cohort.run import run
from neuroparc.cohort.train import train
from neuroparc.io.files import AnyPath
from neuroparc.io.outputs import guard_folder
from neuroparc.io.result import Result, load_results
from neuroparc.io.tables import write_table
from neuroparc.simulation.head import write_head
from neuroparc.subject.view import view

log = logging.getLogger(__name__)

_TRAINING_HEADS = 3
_STREAMLINES = 200  # from each voxel: a fifth of the default, for speed


def demo(output: AnyPath, overwrite: bool = False) -> tuple[Result, ...]:
    """Write the simulated heads, model.npz, result/ with a report, and result.png. Returns both sides' results.

    The starter model learned from real heads, and rightly flags a simulated one, so the demo trains its own.
    """
    written = ["cohort.tsv", "model.npz", "result.png", "result/report.html"]
    with guard_folder(output, "demo", written, overwrite=overwrite).writing() as folder:
        log.info("Simulating quick diffusion scans of %d heads to train on, and of one more", _TRAINING_HEADS)
        new, *known = (write_head(folder / f"head-{i}", i, qualities=("lq",)) for i in range(_TRAINING_HEADS + 1))
        files = {"lq_dwi": "lq_dwi.nii.gz", "segmentation": "aparc+aseg.nii.gz", "labels": "zones.nii.gz"}
        rows = [{"subject": head.name, **{key: f"{head.name}/{name}" for key, name in files.items()}} for head in known]
        write_table(folder / "cohort.tsv", rows)
        model = train(folder / "cohort.tsv", label_names=new / "labels.tsv", streamlines=_STREAMLINES, jobs=1)
        model.save(folder / "model.npz")
        scan, segmentation = new / files["lq_dwi"], new / files["segmentation"]
        run(
            scan,
            folder / "result",
            segmentation=segmentation,
            model=model,
            subject="simulated",
            streamlines=_STREAMLINES,
        )
        view(folder / "result", folder / "result.png")
        return load_results(folder / "result")
