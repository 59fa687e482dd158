import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


def test_every_link_leads_to_a_page_and_its_heading():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\((?!https)(.+?)\)", text(p))]
    assert links
    for page, link in links:
        name, _, anchor = link.partition("#")
        headings = re.findall(r"^#+ (.+)", text(page.parent / name if name else page), re.MULTILINE)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings], link


@pytest.mark.parametrize(
    ("page", "result", "shape"),
    [
        ("preprocessing", "second", (1, 64, 64, 64)),
        ("training", "pair['image2']", (1, 64, 64, 64)),
        ("embedding", "z", (1, 1024)),
    ],
)
def test_the_python_example_runs(page, result, shape, raw, volumes, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, scan in enumerate(sorted(raw.rglob("*.nii.gz"))[:2], 1):
        shutil.copy(scan, f"visit{number}.nii.gz")
    shutil.copytree(volumes, "data")
    shutil.copytree(model, "model")
    (example,) = re.findall(r"```python\n(.+?)```", text(ROOT / f"docs/{page}.md"), re.DOTALL)
    names = {}
    exec(example, names)
    value = eval(result, names)
    assert value.shape == shape
    assert value.std() > 0
