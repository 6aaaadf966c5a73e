import re
from dataclasses import asdict

import numpy as np
import pytest

from neuroparc.views.reports import cohort_html, evaluation_html
from neuroparc.views.spread import ticks
from neuroparc.views.thumbnail import thumbnail

AWKWARD = ["<b>x</b>", "=1+1", "../x", "</script><!--"]
ZONES = ["<i>Vim", "prefrontal", "premotor", "sensory", "parietal", "occipitotemporal"]
REASON = "<u>Its connections are unlike those of the training scans. " * 4 + "Check the registration."


@pytest.fixture(scope="module")
def cohort_report(pair, tmp_path_factory):
    """Row n has the sizes n, 10,000 + n, 20,000 + n and so on. Row 70 is flagged, and row 90 failed."""
    picture, structure = thumbnail(pair[0]), asdict(pair[0].structures[0]) | {"color": "#00ff00"}

    def write(count, zones=ZONES):
        def read(n):
            status, subject = {70: "flagged", 90: "failed"}.get(n, "ok"), AWKWARD[n] if n < 4 else f"P{n:03}"
            sizes = [structure | {"name": name, "volume_mm3": 10_000 * k + n} for k, name in enumerate(zones)]
            row = {"subject": subject, "session": "pre", "side": "left", "status": status, "unit": "mm³"}
            row |= {"reasons": [REASON] * (status != "ok"), "structures": [], "thumbnail": "", "folder": None}
            made = {
                "structures": sizes,
                "thumbnail": picture,
                "folder": f"sub-{subject}/a b",
                "caveats": ["Few people."],
            }
            return row if status == "failed" else row | made

        path = tmp_path_factory.mktemp("cohort") / "report.html"
        path.write_text("".join(cohort_html(range(count), read)), "utf-8")
        return path

    return write


def test_a_large_cohort_is_paged_sorted_and_searched(visit, cohort_report):
    page = visit(cohort_report(3000, ZONES[:1]))
    names = page.locator("#rows td b").all_inner_texts
    assert names()[:6] == ["P090", "P070", *AWKWARD] and len(names()) == 100
    assert page.locator(".note").all_inner_texts() == [REASON] * 2
    page.get_by_label("Next page").last.click()
    assert names()[0] == "P100" and page.locator(".range").all_inner_texts() == ["101–200 of 3,000"] * 2
    for first, order in ((AWKWARD[0], "smallest"), ("P2999", "largest")):
        page.get_by_role("button", name="<i>Vim").click()
        assert names()[0] == first and page.inner_text("#heading") == f"Subjects, {order} <i>Vim first"
    page.fill("#search", "sub-p042 ses-pre")
    assert names() == ["P042"]
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#search") == "sub-p042 ses-pre" and names() == ["P042"]


def test_the_keyboard_alone_gets_a_close_look_at_each_subject(visit, cohort_report, pair):
    page, s = visit(cohort_report(100, ZONES[:1])), pair[0].structures[0]
    for key in ("Tab", "P", "0", "7", *["Tab"] * 5, "Enter"):  # search, two page buttons, two headings, a thumbnail
        page.keyboard.press(key)
    text = " ".join(page.inner_text("dialog").split())
    assert text.startswith("P070 flagged session pre, left") and REASON in text and "Caveat: Few people." in text
    assert f"<i>Vim 70 100 to 3,000 {s.x:.1f}, {s.y:.1f}, {s.z:.1f} 3.5 1.7" in text
    assert "neuroparc view 'sub-P070/a b' -o" in text and page.get_attribute("#folder", "href") == "./sub-P070/a%20b/"
    widths = [picture.bounding_box()["width"] for picture in page.locator("#pictures img").all()]
    assert len(widths) == 3 and min(widths) > 500
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#who").startswith("P071")
    page.keyboard.press("Escape")
    assert page.locator("dialog").is_hidden() and "P070" in page.locator(":focus").get_attribute("aria-label")


def test_on_a_phone_the_list_and_the_close_look_are_in_sight(visit, cohort_report, out_of_sight):
    page = visit(cohort_report(72), phone=True)
    assert out_of_sight(page) == [] and page.locator("[data-label=occipitotemporal]").first.is_visible()
    page.locator(".thumbnail").first.tap()
    assert page.locator("#details td").first.is_visible() and out_of_sight(page) == []


@pytest.mark.parametrize(("count", "zones"), [(120, ZONES), (12, [f"a-long-zone-name-{n}" for n in range(20)])])
def test_every_row_and_column_is_printed_under_its_heading(count, zones, visit, cohort_report, read_pdf, tmp_path):
    page = visit(cohort_report(count, zones))
    page.pdf(path=tmp_path / "a.pdf", format="A4")
    pages, pixels = read_pdf(tmp_path / "a.pdf")
    text = " ".join(pages)
    sizes = {f"{10_000 * k + n:,}" for k in range(len(zones)) for n in range(count) if n != 90}
    assert sizes <= set(text.split()) and text.count("Check the registration.") == 2 * (count > 90)
    assert len(pages) > 1 and all(zones[-1] in page for page in pages if re.search(r"P\d\d\d", page))
    assert (pixels == (255, 0, 255)).all(axis=2).sum() > 20 or len(zones) > 8  # the thumbnails
    assert page.locator("#rows tbody").count() == min(count, 100)


@pytest.mark.parametrize("largest", [0, 4.9, 5, 99, 100, 2836, 49_999, 1e6])
def test_the_size_charts_axis_holds_every_size(largest):
    marks = ticks(largest)
    assert marks[0] == 0 and marks[-2] <= largest < marks[-1] and len(marks) <= 6 and not (marks % 1).any()


def test_the_evaluation_leads_with_the_gain_over_the_atlas(visit, out_of_sight, tmp_path):
    dice = {"neuroparc": [0.9, 0.5, 0.8, np.nan], "atlas": [0.6, 0.7, 0.6, np.nan], "low-only": [0.9, 0.5, 0.8, np.nan]}
    blank = dict.fromkeys(
        ("dice_se", "ece", "gain", "gain_lo", "gain_hi", "volume_covered", "centroid_covered"), np.nan
    )
    summary = [
        blank | {"method": m, "dice": np.nanmean(d), "centroid_mm": 1.0, "worst_subject": "=1+1", "worst_dice": d[1]}
        for m, d in dice.items()
    ]
    summary[0] |= {"gain": 0.1, "gain_lo": -0.02, "gain_hi": 0.22, "volume_covered": 0.88, "centroid_covered": 0.93}
    scores = [
        {"method": method, "subject": subject, "index": 1, "name": "<i>Vim", "dice": value}
        for method in dice
        for subject, value in zip(AWKWARD, dice[method], strict=True)
    ]
    reliability = [{"method": "neuroparc", "predicted": 0.1, "observed": 0.12, "count": 500}]
    structures = [{"method": method, "name": "<i>Vim", "slope": 0.27, "correlation": 0.6} for method in dice]
    (tmp_path / "e.html").write_text(evaluation_html(summary, scores, reliability, structures), "utf-8")
    page = visit(tmp_path / "e.html", phone=True)
    gain, _, worst, _, coverage = (" ".join(text.split()) for text in page.locator(".tile").all_inner_texts())
    assert gain == "+0.100 Dice over the atlas 90% paired interval -0.020 to +0.220"
    assert worst == "0.500 the worst subject's Dice =1+1" and coverage.startswith("88%, 93%")
    assert "does not show that the model beats the atlas" in page.inner_text("main")
    assert page.locator(".methods dt").all_inner_texts() == list(dice)
    assert page.locator("#sizes td").all_inner_texts() == ["<i>Vim", "0.27", "0.60"]
    assert page.locator("#by-structure td").all_inner_texts() == ["<i>Vim", "0.733", "0.633", "0.733"]
    assert page.locator("#by-subject td").all_inner_texts()[::4] == ["=1+1", "../x", "<b>x</b>"]
    assert page.evaluate("[...document.images].map((i) => i.naturalWidth > 0)") == [True]
    across = (
        page.locator("#dice svg").first.locator("circle").evaluate_all("(all) => all.map((c) => c.getAttribute('cx'))")
    )
    assert across == ["50.00%", "80.00%", "90.00%"]
    assert out_of_sight(page) == []


def test_on_a_phone_only_the_lists_badges_are_set_apart(visit, cohort_report):
    page = visit(cohort_report(5, ZONES[:1]), phone=True)
    page.locator("button.thumbnail").first.click()
    margins = [
        page.eval_on_selector(f"{part} .badge", "e => getComputedStyle(e).marginLeft") for part in ("#rows", "#who")
    ]
    assert margins == ["7.5px", "0px"]
