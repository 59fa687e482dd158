"""The quality report, in Chromium."""

import shutil

import numpy as np
import pandas as pd
from PIL import Image
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import WebDriverWait

from lne.pipeline.report import write_quality_page
from lne.pipeline.report.figures.slices import SIDE
from lne.pipeline.report.quality import SHOWN_AT_ONCE


def shown(browser):
    script = "return [...document.querySelectorAll('h3')].filter(h => h.offsetParent).map(h => h.textContent)"
    return browser.execute_script(script)


def test_a_moved_report_shows_its_pictures_and_flickers(browser, preprocessed, tmp_path):
    folder = shutil.copytree(preprocessed, tmp_path / "moved here")
    browser.get((folder / "report.html").as_uri())
    wait = WebDriverWait(browser, 20, 0.1)
    for image in browser.find_elements("tag name", "img"):
        assert image.get_attribute("src").startswith(("data:", folder.as_uri()))
        browser.execute_script("arguments[0].scrollIntoView()", image)
        wait.until(lambda _, image=image: image.get_property("naturalWidth") > 0)
    assert browser.find_element("css selector", ".difference").text == "Session 2 less session 1"
    for session in "121":
        wait.until(lambda _, s=session: browser.find_element("css selector", ".flicker").text.endswith(s))


def test_a_picture_has_both_outlines_and_a_first_visit_has_no_difference(preprocessed):
    first, second = (np.asarray(Image.open(path), int) for path in sorted(preprocessed.rglob("*.jpg"))[:2])
    warmth = first[:SIDE, :, 0] - first[:SIDE, :, 2]
    assert min((warmth > 100).sum(), (warmth < -100).sum()) > 500
    assert np.ptp(first[2 * SIDE :]) < 5 < np.ptp(second[2 * SIDE :])


def test_of_5000_scans_the_worst_come_first_and_the_rest_wait(browser, tmp_path, rng):
    scans = pd.DataFrame({"subject": [f"s{n // 2}" for n in range(5000)], "session": ["1", "2"] * 2500})
    scans = scans.assign(status="ok", reason="", picture="none.jpg", compared_with=None)
    scans["template_fit"] = rng.uniform(0.5, 0.6, 5000)
    hostile = '"><img src=x onerror="document.title=1"></script>'
    scans.loc[4001, ["subject", "status", "reason", "template_fit"]] = hostile, "failed", hostile, np.nan
    scans.loc[3001, "status"], scans.loc[2001, "template_fit"] = "flagged", 0.45
    write_quality_page(tmp_path / "report.html", scans, "a recipe")
    browser.get((tmp_path / "report.html").as_uri())
    assert shown(browser)[:3] == [hostile, "s1500", "s1000"]
    assert (len(shown(browser)), browser.title) == (SHOWN_AT_ONCE, "lne quality report")
    browser.find_element("id", "more").click()
    assert len(shown(browser)) == 2 * SHOWN_AT_ONCE
    browser.find_element("id", "search").send_keys("S2499")
    assert shown(browser) == ["s2499"]
    browser.find_element("id", "search").send_keys(Keys.BACKSPACE * 5)
    browser.find_element("id", "status").send_keys("fl")
    assert shown(browser) == ["s1500"]
