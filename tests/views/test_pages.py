import re

import numpy as np
import pytest

from neuroparc.data.results import Quality
from neuroparc.views.reports import cohort_html, evaluation_html
from neuroparc.views.thumbnail import thumbnail

AWKWARD = ["<b>x</b>", "=1+1", "../x", "</script><!--"]


def click(page, canvas, across, down):
    slice_ = page.locator("canvas").nth(canvas)
    edge = slice_.bounding_box()["width"]
    slice_.click(position={"x": across * edge, "y": down * edge})


def position(page):
    return np.array(re.findall(r"-?\d+\.\d", page.locator("#position:not(:empty)").inner_text()), float)


def pixel(page, canvas, across, down):
    read = "(c, [x, y]) => { const o = new OffscreenCanvas(1, 1).getContext('2d');"
    read += "o.drawImage(c, -Math.round(x * c.width), -Math.round(y * c.height));"
    read += "return [...o.getImageData(0, 0, 1, 1).data]; }"
    return tuple(page.locator("canvas").nth(canvas).evaluate(read, [across, down])[:3])


def test_a_click_moves_the_slices_and_reads_out_that_voxel(visit, ball, label_seed, tmp_path):
    result = label_seed(ball((-2, 2, 2), (2, 0, 1)), Quality(("<i>Noisy.</i>",)))
    result.view(tmp_path / "a.html", title="<b>x</b>")
    page = visit(tmp_path / "a.html")
    assert page.inner_text("h1") == "<b>x</b>" and "<i>Noisy.</i>" in page.inner_text("[role=alert]")
    position(page)
    click(page, 0, 0.4, 0.55)
    before = page.locator("canvas").first.screenshot()
    click(page, 2, 0.35, 0.6)
    assert page.locator("canvas").first.screenshot() != before
    assert position(page) == pytest.approx([-44.8, 21.8, 58.4], abs=0.5)  # the scene is 32 mm across
    assert page.inner_text("#readout p") == "<b>x</b>, with a 30% chance of being wrong"
    assert (pixel(page, 2, 0.4, 0.5), pixel(page, 2, 0.6, 0.5)) == ((255, 0, 0), (0, 0, 255))
    click(page, 1, 0.65, 0.55)
    assert page.inner_text("#readout b") == "</script>"
    y = position(page)[1]
    page.keyboard.press("ArrowUp")
    assert position(page)[1] > y
    click(page, 1, 0.02, 0.5)
    assert page.inner_text("#readout") == "Outside the seed"
    page.get_by_role("button", name="front").click()
    assert page.inner_text("#readout b") == "front"
    colours = set()
    for layer in ("Labels", "Probability", "Uncertainty"):
        page.get_by_role("button", name=layer).click()
        colours.add(pixel(page, 2, 0.42, 0.45))
    assert len(colours) == 3


def test_two_results_show_themselves_in_one_notebook(visit, ball, label_seed, tmp_path):
    (tmp_path / "notebook.html").write_text('<meta charset="utf-8">' + 2 * label_seed(ball())._repr_html_(), "utf-8")
    frames = visit(tmp_path / "notebook.html").frames[1:]
    assert len(frames) == 2
    assert all(np.linalg.norm(position(frame) - [-40, 25, 60]) < 12 for frame in frames)


def test_a_large_cohort_report_is_paged_with_trouble_first(visit, ball, label_seed, tmp_path):
    picture = thumbnail(label_seed(ball()))

    def read(n):
        status = {4000: "flagged", 4500: "failed"}.get(n, "ok")
        sizes = [] if status == "failed" else [{"index": 1, "name": "<i>Vim", "color": "#ff0000", "volume_mm3": n}]
        row = {"subject": AWKWARD[n] if n < 4 else f"s{n}", "side": "left", "status": status, "unit": "mm³"}
        return row | {"reasons": ["<u>why"] * (status != "ok"), "structures": sizes, "thumbnail": picture}

    (tmp_path / "r.html").write_text("".join(cohort_html(range(5000), read)), "utf-8")
    page = visit(tmp_path / "r.html")
    names = page.locator("#rows b").all_inner_texts
    assert names()[:6] == ["s4500", "s4000", *AWKWARD] and len(names()) == 100
    assert page.locator(".note").all_inner_texts() == ["<u>why"] * 2
    assert page.evaluate("Promise.all([...document.images].map((i) => i.decode())).then((a) => a.length)") == 101
    page.click("#next")
    assert names()[0] == "s98"
    for first in (AWKWARD[0], "s4999"):
        page.get_by_role("button", name="<i>Vim").click()
        assert names()[0] == first
    page.fill("#search", "S4321")
    assert names() == ["s4321"]


def test_the_evaluation_report_sets_dice_beside_the_baselines(visit, tmp_path):
    dice = {"neuroparc": [0.9, 0.5, 0.8, np.nan], "atlas": [0.6, 0.7, 0.6, np.nan]}
    summary = [
        {"method": method, "dice": np.nanmean(d), "dice_se": np.nan, "centroid_mm": 1.0, "ece": np.nan}
        for method, d in dice.items()
    ]
    scores = [
        {"method": method, "subject": subject, "index": 1, "name": "<i>Vim", "dice": value}
        for method in dice
        for subject, value in zip(AWKWARD, dice[method], strict=True)
    ]
    bins = [(0.1, 0.12, 500), (np.nan, np.nan, 0), (0.9, 0.8, 20)]
    reliability = [{"method": "neuroparc", "predicted": p, "observed": o, "count": n} for p, o, n in bins]
    (tmp_path / "e.html").write_text(evaluation_html(summary, scores, reliability), "utf-8")
    page = visit(tmp_path / "e.html")
    assert "+0.100" in page.locator(".tile").nth(1).inner_text()
    by_structure, by_subject = (page.locator("tbody").nth(n).locator("td").all_inner_texts() for n in (1, 2))
    assert by_structure == ["<i>Vim", "0.733", "0.633"]
    assert by_subject[:3] == ["=1+1", "0.500", "0.700"] and by_subject[::3] == ["=1+1", "../x", "<b>x</b>"]
    assert page.evaluate("[...document.images].map((i) => i.naturalWidth > 0)") == [True, True]
