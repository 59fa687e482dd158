"""Follow the tutorial, and draw the manual's pictures from its simulated heads.

Usage: python docs/draw_pictures.py WORK

Finished work in WORK is reused. After a change to the model, delete WORK/study and WORK/predictions first.
"""

import base64
import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from selenium import webdriver

DOCS = Path(__file__).resolve().parent
# For each picture: its page, and selectors of the first and the last element that it shows.
SCREENSHOTS = {
    "quality": ("data/report.html", "main h3", ".pictures ~ .pictures"),
    "study": ("study/report.html", "h1", "#effects"),
    "subject": ("predictions/subjects/*.html", "h1", ".row + p"),
}
PAGE_WIDTH = 1240
MARGIN = 12
MAP_RANGE = 3


def tutorial_code(language: str) -> str:
    """Return the tutorial's blocks of code in one language, joined."""
    tutorial = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    return "".join(re.findall(f"```{language}\n(.+?)```", tutorial, re.DOTALL))


def save(png: bytes, name: str) -> None:
    """Write a picture with a palette of 256 colours, which keeps it small."""
    picture = Image.open(io.BytesIO(png)).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=5)
    picture.save(DOCS / f"pictures/{name}.png", optimize=True)


def axial_slice(path: Path) -> np.ndarray:
    """Return a volume's slice through the ventricles, with the front at the top."""
    return nib.load(path).get_fdata()[4:-4, ::-1, 35].T


def result_figure() -> Figure:
    """Draw the visits and the change of the subject with the highest pace, and every subject's pace."""
    subjects = pd.read_csv("study/subjects.csv", index_col="subject")
    shown = subjects.pace.idxmax()
    scans = pd.read_csv("data/cohort.csv", index_col="subject").loc[shown].iloc[[0, -1]]
    pair = pd.read_csv("data/change.csv", index_col="subject").loc[shown].nlargest(1, "interval").iloc[0]
    figure = Figure((10, 2.7), layout="constrained")
    *brains, paces = figure.subplots(1, 4, width_ratios=(1, 1, 1, 1.5))
    slices = [axial_slice(Path("data", image)) for image in scans.image]
    for axes, voxels in zip(brains, [*slices, slices[-1]], strict=True):
        axes.imshow(voxels, "gray", vmin=slices[0].min(), vmax=slices[0].max(), interpolation="lanczos")
        axes.set_axis_off()
    brains[0].set_title(f"Simulated, aged {scans.age.iloc[0]:.0f}")
    brains[1].set_title(f"{pair.interval:.1f} years later")
    change = 100 * np.log(axial_slice(Path("data", pair.jacobian))) / pair.interval
    opacity = (np.abs(change) / MAP_RANGE).clip(0, 1) ** 0.5
    overlay = brains[2].imshow(
        change, "bwr", vmin=-MAP_RANGE, vmax=MAP_RANGE, alpha=opacity, interpolation="bilinear"
    )
    brains[2].set_title("Measured change")
    figure.colorbar(overlay, ax=brains[2], label="Volume, % a year", shrink=0.8, extend="both")
    for place, diagnosis in enumerate(("NC", "AD")):
        group = subjects[subjects.diagnosis == diagnosis]
        margin = (group.pace_high - group.pace_low) / 2
        paces.errorbar(place + np.linspace(-0.3, 0.3, len(group)), group.pace, margin, fmt="o", ms=4, lw=1)
    paces.set(title="Each subject's pace of ageing", ylabel="Pace, with its 90 % interval")
    paces.set_xticks([0, 1], ["Slow group", "Fast group"])
    paces.spines[["top", "right"]].set_visible(False)
    return figure


def open_browser() -> webdriver.Chrome:
    """Start a headless Chromium that fetches nothing by itself."""
    driver, chromium = shutil.which("chromedriver"), shutil.which("chromium")
    if not (driver and chromium):
        sys.exit("The pictures of the reports need chromium and chromedriver on PATH.")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = ["disable-background-networking", "disable-component-update", "disable-sync", "disable-quic"]
    as_root = ["no-sandbox"] * (os.geteuid() == 0)
    for flag in (
        "headless",
        "disable-gpu",
        "no-first-run",
        f"window-size={PAGE_WIDTH},3000",
        *quiet,
        *as_root,
    ):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def screenshot(browser: webdriver.Chrome, pattern: str, first: str, last: str) -> bytes:
    """Return a PNG of the page that `pattern` matches, from one of its elements down to another."""
    browser.get(min(Path.cwd().glob(pattern)).as_uri())
    browser.execute_script("return Promise.all([...document.images].slice(0, 20).map(i => i.decode()))")
    top, bottom = (browser.find_element("css selector", selector).rect for selector in (first, last))
    clip = {
        "x": top["x"] - MARGIN,
        "y": top["y"] - MARGIN,
        "width": top["width"] + 2 * MARGIN,
        "height": bottom["y"] + bottom["height"] - top["y"] + 2 * MARGIN,
        "scale": 1,
    }
    return base64.b64decode(browser.execute_cdp_cmd("Page.captureScreenshot", {"clip": clip})["data"])


def draw() -> None:
    """Draw every picture from the tutorial's results in the current folder."""
    exec(tutorial_code("python"), {})
    save(Path("pace.png").read_bytes(), "pace")
    result_figure().savefig(buffer := io.BytesIO(), dpi=110)
    save(buffer.getvalue(), "result")
    with open_browser() as browser:
        for name, place in SCREENSHOTS.items():
            save(screenshot(browser, *place), name)


if __name__ == "__main__":
    work = Path(sys.argv[1])
    work.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(work):
        subprocess.run(["bash", "-ec", tutorial_code("sh")], check=True, stdout=subprocess.DEVNULL)
        draw()
