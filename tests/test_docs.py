"""Runs the examples of the manual.

The `python` blocks of a page share their names, and the `abline` lines of `sh` blocks are run too. A `text` block
straight after one must be what it prints. With ABLINE_UPDATE_DOCS=1, those blocks and the pictures are rewritten.
"""

import contextlib
import inspect
import io
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from agreement import ROOT, assert_same_text

import abline
from abline import limits
from abline.design.evaluate import FUNCTIONS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(```(python|sh)\n(.*?)```\n)(?:\n```text\n(.*?)```\n)?", re.DOTALL)
UPDATING = bool(os.environ.get("ABLINE_UPDATE_DOCS"))


def output_of(language, code, names):
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, names)
        return output.getvalue()
    commands = [shlex.split(line) for line in code.splitlines() if line.startswith("abline ")]
    return b"".join(subprocess.check_output([sys.executable, "-m", *command]) for command in commands).decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, text = {}, page.read_text(encoding="utf-8")

    def checked(example):
        lines = [line.rstrip() for line in output_of(example[2], example[3], names).strip("\n").splitlines()]
        if example[4] is None:
            return example[0]
        if not UPDATING:
            assert len(lines) == len(example[4].splitlines())
            assert_same_text("\n".join(lines), example[4].splitlines())
        return example[1] + "\n```text\n" + "\n".join(lines) + "\n```\n"

    updated = EXAMPLE.sub(checked, text)
    if UPDATING:
        page.write_text(updated, encoding="utf-8")
        for picture in tmp_path.glob("*.png"):
            if f"pictures/{picture.name}" in text:
                shutil.copy(picture, ROOT / "docs/pictures")
    assert [target for target in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / target).exists()] == []


def test_every_public_name_is_documented():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    public = {name: getattr(abline, name) for name in abline.__all__}
    for kind in abline.Fit, abline.Fits:
        public |= {f"{kind.__name__.lower()}.{name}": value for name, value in vars(kind).items() if name[0] != "_"}
    assert [name for name, value in public.items() if f"`{name}" not in reference or not inspect.getdoc(value)] == []
    formulas = (ROOT / "docs/formulas.md").read_text(encoding="utf-8")
    assert [name for name in FUNCTIONS if not re.search(rf"[` ]{re.escape(name)}[`( ]", formulas)] == []


def test_the_stated_limits_are_the_real_ones():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    stated = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert [
        name for name, value in stated.items() if format(value, "," if isinstance(value, int) else "g") not in page
    ] == []
