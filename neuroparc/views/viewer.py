"""One subject's report as an interactive page. It loads neither matplotlib nor nilearn.

nilearn's `view_img` shows one map, cannot read out a voxel, and its page fetches an icon from the network. So
this page draws the scene itself, from the row numbers and per-voxel values that it carries.
"""

import zlib
from base64 import b64encode

import numpy as np

from neuroparc.views import wording
from neuroparc.views.content import Content
from neuroparc.views.page import render
from neuroparc.views.scene import PLANES
from neuroparc.views.style import FAINT, SCALES, TINT, UNLABELLED

LINE_LENGTH = 110  # characters, as printed


def viewer_html(content: Content) -> str:
    """A self-contained page."""
    scene, labels = content.scene, [label for result in content.results for label in result.table]
    data = {
        "shape": scene.grid.shape,
        "step": scene.grid.affine[0, 0],
        "origin": scene.grid.affine[:3, 3].tolist(),
        "pitch": scene.pitch,
        "planes": {name: plane._asdict() for name, plane in PLANES.items()},
        "cuts": [{"at": cut.xyz.tolist(), "owner": cut.owner} for cut in content.cuts],
        "marks": [mark._asdict() for mark in content.marks],
        "calibrated": content.calibrated,
        "faint": round(100 * FAINT),
        "unlabelled": {"colour": UNLABELLED, "opacity": TINT},
        "labels": [{"name": label.name, "colour": label.color, "value": label.index} for label in labels],
        "values": list(content.names),
        "scales": {name: {"colours": s.colours, "caption": content.caption(name)} for name, s in SCALES.items()},
        "arrays": {
            "rows": _pack(scene.rows, "<i4"),
            "slots": _pack(content.slots, "<i4"),
            "xyz": _pack(scene.xyz, "<f4"),
            "grey": _pack(content.grey, "u1"),
            "probabilities": _pack(np.round(100 * np.column_stack([*map(content.probability, content.names)])), "u1"),
            "uncertainty": _pack(np.round(100 * content.uncertainty), "u1"),
        },
    }
    values = {"content": content, "wording": wording, "data": data, "lines": _printed_lines(content)}
    return "".join(render("viewer.html", title=content.title, **values))


def _printed_lines(content: Content) -> int:
    """About how many lines the tables and notes take on paper, with their headings."""
    lists = [sentences for sentences in (wording.reasons(content), *wording.notes(content).values()) if sentences]
    notes = sum(2 + sum(1 + len(sentence) // LINE_LENGTH for sentence in sentences) for sentences in lists)
    return notes + sum(4 + len(table.rows) for table in wording.tables(content))


def _pack(values: np.ndarray, dtype: str) -> str:
    return b64encode(zlib.compress(values.astype(dtype).tobytes(), level=3)).decode()
