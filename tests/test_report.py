import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from abline import lm

# Runs in a page that frames the report at each width, so that the report itself needs no script.
MEASURE = """<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument;
  return {overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth, text: page.body.innerText,
          images: [...page.images].map(image => image.naturalWidth), scripts: page.scripts.length};
}))</script>"""


@pytest.fixture(scope="module")
def page(plants, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    data = plants.rename({"light": "<script>alert(1)</script>"})
    lm("height ~ `<script>alert(1)</script>` + soil + damp", data).report(path)
    return path


def test_the_page_is_self_contained(page):
    text = page.read_text(encoding="utf-8")
    assert "<script" not in text
    assert [source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', text)] == ["data:image/png;"] * 2


def test_the_command_reproduces_the_page(plants, tmp_path):
    plants.write_csv(tmp_path / "my data.csv", separator=";")
    lm("height ~ light", tmp_path / "my data.csv", subset='soil != "clay"', se="HC1").report(
        tmp_path / "page.html", level=0.9
    )
    first = (tmp_path / "page.html").read_text(encoding="utf-8")
    (tmp_path / "page.html").unlink()
    subprocess.run(
        [sys.executable, "-m", *shlex.split(html.unescape(re.search("<pre>(.*)</pre>", first)[1]))],
        cwd=tmp_path,
        check=True,
    )
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == first
    assert str(tmp_path) not in first


def test_a_fit_without_checks_says_why(cars, tmp_path):
    lm("mpg ~ wt", cars, loss="absolute").report(tmp_path / "page.html")
    assert "belongs to least squares" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_at_desktop_and_phone_widths(page, tmp_path):
    content = html.escape(page.read_text(encoding="utf-8"))
    frames = "".join(f'<iframe width="{width}" height="800" srcdoc="{content}"></iframe>' for width in (1280, 360))
    (tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{MEASURE}{frames}', encoding="utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = [
        "--headless",
        "--no-first-run",
        *(f"--disable-{name}" for name in quiet),
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [
        "chromium",
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "frames.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    views = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert [(view["overflow"], view["scripts"], len(view["images"])) for view in views] == [(0, 0, 2)] * 2
    for view in views:
        assert min(view["images"]) > 500
        assert all(
            part in view["text"]
            for part in ["<script>alert(1)</script>", "Dropped for missing values", "Breusch-Pagan"]
        )
