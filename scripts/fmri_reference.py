"""The fMRI reference case: thresholded least squares beside the sparse retrievals, as a table and a figure.

python scripts/fmri_reference.py docs/images/fmri-reference.png
"""

import argparse
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from fmri_case import METHODS, SHAPE, reference_case, retrieve, score

REPEATS = 20
CASES = list(product((False, True), repeat=2))


def title(overlapping: bool, standardised: bool) -> str:
    return ("Overlapping" if overlapping else "Separate") + (", standardised" if standardised else "")


def table() -> None:
    print("| Maps | Retrieval | False positives | False negatives | Time-course r |\n" + "|---" * 5 + "|")
    for case, method in product(CASES, METHODS):
        draws = [reference_case(np.random.default_rng(seed), *case) for seed in range(REPEATS)]
        extra, missed, r = np.mean([score(draw, *retrieve(draw, method)) for draw in draws], axis=0)
        print(f"| {title(*case)} | {method} | {extra:.1f} | {missed:.1f} | {r:.3f} |")


def figure(path: Path) -> None:
    columns = ("truth", *METHODS)
    whole = plt.figure(figsize=(12, 5.6), layout="constrained")
    for row, case in zip(whole.subplots(len(CASES), len(columns)), CASES, strict=True):
        draw = reference_case(np.random.default_rng(0), *case)
        for axes, method in zip(row, columns, strict=True):
            maps, courses = (draw.maps, draw.courses) if method == "truth" else retrieve(draw, method)
            panels = (maps / np.abs(maps).max(axis=0).clip(1e-12)).T.reshape(-1, *SHAPE)
            gaps = np.pad(panels, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
            axes.imshow(np.hstack(gaps)[:, :-1], cmap=plt.get_cmap("RdBu_r").with_extremes(bad="0.4"), vmin=-1, vmax=1)
            axes.set(xticks=[], yticks=[], title=method.capitalize() if case == CASES[0] else "")
            if method == "truth":
                axes.set_ylabel(title(*case).replace(" ", "\n"))
            else:
                axes.set_xlabel("{:.0f} false, {:.0f} missed, r = {:.2f}".format(*score(draw, maps, courses)))
    whole.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", type=Path)
    figure(parser.parse_args().figure)
    table()
