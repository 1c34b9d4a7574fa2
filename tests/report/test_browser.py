import io
from dataclasses import replace

import numpy as np
from PIL import Image

from pcdet_lite.report.page import Page
from pcdet_lite.report.sequence import add_sequence, result_view
from tests.commands import CONF, FEW_FRAMES, run
from tests.report.runs import HOSTILE, parking, write_report

BLUE, PINK = (79, 157, 255), (255, 92, 138)


def pixels(page):
    """The viewer's picture, without its legend."""
    return np.asarray(Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB"), int)[50:]


def count(image, colour):
    return (abs(image - colour).max(axis=2) < 25).sum()


def legend(page):
    return page.locator("#stage .legendtext").all_text_contents()


def test_the_viewer_draws_boxes_and_its_controls_change_it(open_page, tmp_path):
    scene, found = parking("clean")
    write_report(tmp_path, [parking("spoilt"), (scene, found[1:])])
    page = open_page(tmp_path / "report.html")
    page.locator("#threshold").fill("0.5")
    assert legend(page) == ["true (7)", "found (7)", "false (1)"]
    before = pixels(page)
    assert count(before, BLUE) > 500
    assert count(before, PINK) > 50

    page.locator("#threshold").fill("0.93")
    assert legend(page) == ["missed (7)", "false (1)"]
    assert count(pixels(page), BLUE) == 0
    page.locator("#threshold").fill("0.5")
    page.click("#next")
    assert legend(page) == ["true (7)", "found (7)"]
    before = pixels(page)
    assert count(before, PINK) == 0

    page.locator("#stage").hover(position={"x": 400, "y": 400})
    page.mouse.down()
    page.locator("#stage").hover(position={"x": 600, "y": 400})
    page.mouse.up()
    assert (pixels(page) != before).any(axis=2).mean() > 0.01

    page.click("#issues tbody tr")
    assert page.locator("#frame").input_value() == "spoilt: missing label, Car"
    assert legend(page) == ["false (1)"]
    assert count(pixels(page), PINK) > 200


def test_users_text_stays_text_and_the_page_fits_a_phone(open_page, tmp_path):
    write_report(tmp_path, [parking(HOSTILE, HOSTILE)])
    page = open_page(tmp_path / "report.html")
    for chart in page.locator(".chart").all():
        chart.scroll_into_view_if_needed()
        chart.locator("svg").first.wait_for()
    assert page.locator("h1").text_content() == HOSTILE
    assert HOSTILE in page.locator(".chart .legendtext").all_text_contents()
    assert page.locator("img, a").count() == 0
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 380")


def test_a_track_keeps_its_colour_from_scan_to_scan(open_page, tmp_path):
    (scene, found), report = parking("a"), Page("Tracks", [])
    tracked = [replace(found[:3], track_ids=np.array(ids)) for ids in ([1, 2, 3], [3, 4, 1])]
    add_sequence(report, "Scans", [result_view("a", scene, each) for each in tracked])
    page = open_page(report.write(tmp_path))
    read = "Object.fromEntries(stage.data.filter((t) => t.text).map((t) => [t.text[0], t.marker.color]))"
    first = page.evaluate(read)
    page.click("#next")
    second = page.evaluate(read)
    assert [first[name] for name in ("Car 1", "Car 3")] == [second[name] for name in ("Car 1", "Car 3")]
    assert len({*first.values(), *second.values()}) == 4


def test_a_segmenters_report_shows_truth_prediction_and_errors(open_page, tmp_path):
    arguments = f"--config-dir={CONF}", "model=tiny_kpconv", "logger=csv", "trainer.max_steps=1", f"run_dir={tmp_path}"
    run("train", *arguments, *FEW_FRAMES, "report=true").succeeded()
    page, points = open_page(tmp_path / "report.html"), {}
    for mode in ("truth", "prediction", "errors"):
        page.select_option("#mode", mode)
        points[mode] = page.evaluate("Object.fromEntries(stage.data.map((trace) => [trace.name, trace.x.length]))")
    assert len({sum(counts.values()) for counts in points.values()}) == 1
    assert points["truth"] != points["prediction"]
    wrong = 1 - points["errors"].get("right", 0) / sum(points["errors"].values())
    assert abs(100 * (1 - wrong) - float(page.locator("#headline dd").nth(1).text_content())) < 2
    assert page.locator("h3").all_text_contents()[:3] == ["IoU of each class", "Confusion", "Accuracy by distance"]
