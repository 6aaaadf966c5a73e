import re

import numpy as np
import pytest

from neuroparc import view
from neuroparc.data.results import Verdict


def click(page, number, across, down):
    box = page.locator(".slice").nth(number).bounding_box()
    page.locator(".slice").nth(number).click(position={"x": across * box["width"], "y": down * box["height"]})


def position(page, cut=0):
    return np.array(re.findall(r"-?\d+\.\d", page.locator(".position").nth(cut).inner_text()), float)


def pixel(page, canvas, across, down):
    read = """(c, [x, y]) => { const o = new OffscreenCanvas(1, 1).getContext('2d');
        o.drawImage(c, -Math.round(x * c.width), -Math.round(y * c.height));
        return [...o.getImageData(0, 0, 1, 1).data]; }"""
    return tuple(page.locator("canvas").nth(canvas).evaluate(read, [across, down])[:3])


@pytest.fixture(scope="module")
def report(pair, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "a.html"
    view(pair, path, points={"<i>tip": (-16.5, 22.5, 57.5), "target": (15, 24, 65)})
    return path


def test_a_click_moves_the_slices_and_reads_out_that_voxel(visit, ball, label_seed, tmp_path):
    result = label_seed(ball((-2, 2, 2), (2, 0, 1)), Verdict(("<i>Noisy.</i>",)))
    result.view(tmp_path / "a.html", title="<b>x</b>")
    page = visit(tmp_path / "a.html")
    assert page.inner_text("h1") == "<b>x</b>" and "<i>Noisy.</i>" in page.inner_text("[role=alert]")
    position(page)
    click(page, 0, 0.4, 0.55)
    click(page, 2, 0.35, 0.6)
    assert position(page).tolist() == [-45, 22, 59]  # the voxel at (-44.8, 21.8, 58.4): the scene is 32 mm across
    assert page.locator(".coordinate").all_inner_texts() == ["x = -45.0", "y = 22.0", "z = 59.0"]
    assert page.inner_text(".label") == "<b>x</b>, with a 30% chance of being wrong"
    assert (pixel(page, 2, 0.4, 0.5), pixel(page, 2, 0.6, 0.5)) == ((255, 0, 0), (0, 0, 255))
    click(page, 1, 0.65, 0.55)
    assert page.inner_text(".label b") == "</script>"
    click(page, 1, 0.02, 0.5)
    assert page.inner_text(".label") == "Outside the seed"
    colours = set()
    for panel in ("Labels", "Probability", "Uncertainty"):
        page.get_by_role("button", name=panel).click()
        colours.add(pixel(page, 2, 0.42, 0.45))
    assert len(colours) == 3


def test_a_name_leads_to_its_centroid_which_is_drawn_with_its_radius(visit, report, pair):
    page, front = visit(report), pair[1].structures[3]
    position(page)
    page.get_by_role("button", name="front").nth(1).click()
    assert position(page, 1) == pytest.approx([front.x, front.y, front.z], abs=0.051)
    axial = page.locator(".slice").nth(5)
    ring, box = axial.locator(".within .radius").bounding_box(), axial.bounding_box()
    scale = axial.locator("..").locator(".ruler").bounding_box()["width"] / 10  # pixels to a millimetre
    centre = np.array(
        [ring[at] + ring[size] / 2 - box[at] - box[size] / 2 for at, size in (("x", "width"), ("y", "height"))]
    )
    assert centre / scale == pytest.approx([front.x, 25 - front.y], abs=0.5)  # the picture is centred on (0, 25)
    assert ring["width"] / scale == pytest.approx(2 * 3.5, abs=0.6)
    page.get_by_role("button", name="<i>tip").click()
    assert (
        position(page).tolist() == [-16.5, 22.5, 57.5] and page.locator(".cut >> nth=0 >> .within .point").count() == 3
    )


def test_zooming_keeps_the_picture_the_ruler_and_the_clicks_together(visit, report):
    page = visit(report)
    position(page)
    page.fill("#zoom", "4")  # around the point at (-16.5, 22.5, 57.5)
    pixels_per_mm = page.locator(".ruler").first.bounding_box()["width"] / 10
    width = page.locator(".slice").nth(2).bounding_box()["width"] / pixels_per_mm
    assert [pixel(page, 2, 0.5 + (x + 16.5) / width, 0.5) for x in (-13.3, -12.7)] == [(255, 0, 0), (0, 0, 255)]
    click(page, 2, 0.5 + 4.2 / width, 0.5)
    assert position(page).tolist() == [-12, 22, 57]


def test_the_keyboard_alone_reaches_every_voxel_and_shows_where_it_is(visit, report):
    page = visit(report)
    position(page)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("#caption") == "Chance that the label is wrong:"
    for _ in range(5):
        page.keyboard.press("Tab")
    focused = page.locator(":focus")
    assert focused.get_attribute("aria-label") == "Left coronal slice"
    assert focused.evaluate("(e) => getComputedStyle(e).outline") == "rgb(31, 98, 196) solid 3px"
    page.keyboard.press("ArrowRight")
    for key, move in {
        "ArrowRight": (2, 0, 0),
        "ArrowUp": (0, 0, 2),
        "PageDown": (0, -2, 0),
        "ArrowLeft": (-2, 0, 0),
    }.items():
        before = position(page)
        page.keyboard.press(key)
        assert tuple(position(page) - before) == move


def test_on_a_phone_all_is_in_sight_and_a_swipe_scrolls(visit, report, out_of_sight):
    page = visit(report, phone=True)
    before, box = position(page), page.locator(".slice").first.bounding_box()
    assert out_of_sight(page) == [] and page.locator("[data-label='90% radius']").first.is_visible()
    page.locator(".slice").first.tap(position={"x": 0.7 * box["width"], "y": 0.5 * box["height"]})
    assert position(page)[1] > before[1] + 4
    before, box = position(page), page.locator(".slice").first.bounding_box()
    scrolled, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        fingers = [] if kind == "touchEnd" else [{"x": 200, "y": box["y"] + 200 - 30 * step}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function(f"() => scrollY > {scrolled + 50}")
    assert (position(page) == before).all()


def test_it_prints_whole_on_one_page_with_default_settings(visit, report, read_pdf, tmp_path):
    page = visit(report)
    position(page)
    page.get_by_role("button", name="Probability").click()
    page.pdf(path=tmp_path / "a.pdf", format="A4")
    (text,), pixels = read_pdf(tmp_path / "a.pdf")
    for words in ("P042", "2026-03-04", "abc123", "12% (right)", "Too few streamlines.", "3.5 1.7", "2. target"):
        assert words in text
    assert all(words in text for words in ("Chance inside", "Few people.", "Shape.", "not clinically validated"))
    for colour in ((0, 255, 0), (253, 231, 37)):  # only the key has the unused label, and only the scale reaches 100%
        assert (np.abs(pixels - np.array(colour)).max(axis=2) < 20).sum() > 5
    page.emulate_media(media="print")
    assert page.locator(".tag.left").first.evaluate("(e) => parseFloat(getComputedStyle(e).fontSize)") >= 12  # 9 pt


def test_two_results_show_themselves_in_one_notebook(visit, ball, label_seed, tmp_path):
    (tmp_path / "notebook.html").write_text('<meta charset="utf-8">' + 2 * label_seed(ball())._repr_html_(), "utf-8")
    frames = visit(tmp_path / "notebook.html").frames[1:]
    assert len(frames) == 2
    assert all(np.linalg.norm(position(frame) - [-40, 25, 60]) < 12 for frame in frames)
