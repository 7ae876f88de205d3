"""The timeline, in a real browser."""

import os
import shutil
from base64 import b64decode

import numpy as np
import pytest

from stream_eval.reports.html import causes, packing
from stream_eval.reports.html.page import write_report
from tests.reports import built

NAME = '</script><img src="x.png"><b>%{x}&amp;'
SHOWN = "document.querySelector('.plot').layout.xaxis.range"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program and os.environ.get("STREAM_EVAL_REQUIRE_CHROMIUM") != "1":
        pytest.skip("needs chromium on the PATH")
    assert program, "STREAM_EVAL_REQUIRE_CHROMIUM is set, and there is no chromium on the PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    address = write_report(built.with_timeline(NAME), tmp_path_factory.mktemp("report"))[0].as_uri()
    page, faults = browser.new_page(offline=True), []
    page.set_default_timeout(60_000)
    page.on(
        "request", lambda sent: sent.url == address or sent.url.startswith("data:") or faults.append(sent.url)
    )
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.goto(address)
    page.locator("[data-ready]").wait_for()
    return page, faults


@pytest.fixture
def page(opened):
    page, faults = opened
    page.get_by_role("button", name="Whole run").click()
    yield page
    assert not faults


def traces(page):
    """Those that are named, with their x and y."""
    return page.evaluate(
        "document.querySelector('.plot').data.filter(t => t.name).map(t => [t.name, t.x, t.y])"
    )


def test_the_whole_run_is_shown_and_users_text_stays_text(page):
    assert page.evaluate(SHOWN) == [0, 300]
    plot = page.locator(".plot")
    # It names the reference's rate and ECG, and an algorithm's own value.
    assert page.locator(".headings div", has_text=NAME).count() == 3
    assert NAME in plot.locator(".textpoint").first.text_content()
    assert page.locator(".key").text_content() == "reference bad or missing"
    assert page.locator("img[src='x.png']").count() == 0
    # From afar, each beat's peak is still there.
    _, times, ecg = max(traces(page), key=lambda trace: len(trace[1]))
    assert len(ecg) < 4000 and len({int(t) for t, y in zip(times, ecg, strict=True) if y > 0.9}) == 300


def test_the_worst_epoch_leads_to_its_single_beats(page):
    row = page.locator("tr", has=page.locator("button")).first
    assert " ".join(row.inner_text().split()).endswith("+30.0 4 matched, 1 missed, 1 false 7.0 × the median")
    row.get_by_role("button", name="3:20").click()
    assert page.evaluate(SHOWN) == [196, 209]
    shown = {name: x for name, x, _ in traces(page)}
    assert (shown["missed"], shown["false"], len(shown["matched"])) == ([201.5], [203], 12)
    t, ecg = np.array(max(traces(page), key=lambda trace: len(trace[1]))[1:])
    assert len(t) >= 13 * 125
    assert ecg == pytest.approx(np.exp(-(((t % 1 - 0.5) / 0.02) ** 2)), abs=0.003)


def test_dragging_zooms_and_the_buttons_stay_within_the_run(page):
    page.locator("section").evaluate("section => section.scrollIntoView()")
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()
    page.locator(".shown", has_text="2:30 to 3:00").wait_for()
    for _ in range(3):
        page.get_by_role("button", name="Zoom out").click()
    assert page.evaluate(SHOWN) == [0, 300]


def test_the_point_with_most_motion_leads_to_its_epoch(page):
    point = page.locator(".motion .point").nth(38)
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.locator(".motion .hovertext").wait_for()
    page.mouse.down()
    page.mouse.up()
    page.locator(".shown", has_text="3:16 to 3:29").wait_for()


def test_error_against_motion():
    result = built.with_timeline()
    errors = causes.errors_of(result.pairings[0], result.timelines[0])
    assert [row[-1] for row in causes.against_motion(errors).rows] == [*["1.00 bpm"] * 3, "3.07 bpm"]


def test_a_phone_has_no_sideways_scroll_and_a_swipe_on_the_timeline_scrolls_the_page(browser, opened):
    phone = browser.new_page(
        viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True, offline=True
    )
    phone.goto(opened[0].url)
    phone.locator("[data-ready]").wait_for()
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    phone.locator(".plot").evaluate("plot => plot.scrollIntoView()")
    before, touches = phone.evaluate("scrollY"), phone.context.new_cdp_session(phone)
    for kind, y in (("touchStart", 400), ("touchMove", 350), ("touchMove", 250), ("touchMove", 150)):
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    phone.wait_for_function(f"() => scrollY > {before + 100}")


def test_the_timeline_fits_a_sheet_of_paper(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    box = page.locator(".plot .main-svg").first.bounding_box()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert box["width"] <= 680 and box["height"] <= 900


@pytest.mark.parametrize("seed", range(5))
def test_packing_keeps_times_values_and_gaps(seed, monkeypatch):
    monkeypatch.setattr(packing, "PASS_SAMPLES", 1000)
    rng = np.random.default_rng(seed)
    t = np.delete(np.arange(3000) / 125, rng.integers(0, 3000, 20))
    v = rng.normal(size=len(t)).astype(np.float32)
    v[rng.integers(0, len(t)) :][: rng.integers(1, 2000)] = np.nan
    packed = packing.blocks(built.START + t, v, built.START)
    kinds = {"start": "<f8", "end": "<f8", "low": "<f4", "high": "<f4", "count": "<u2", "levels": "u1"}
    start, end, low, high, count, levels = (
        np.frombuffer(b64decode(packed[k]), kind) for k, kind in kinds.items()
    )
    times = np.concatenate([np.linspace(*block) for block in zip(start, end, count, strict=True)])
    assert times == pytest.approx(t[np.isfinite(v)], abs=1e-6)
    values = np.repeat(low, count) + np.repeat(high - low, count) * levels / 255
    assert values == pytest.approx(v[np.isfinite(v)], abs=0.02)
