"""Each page's Python blocks run, in order, and its links lead somewhere."""

import re

import keras
import pytest

from docs import make_api
from docs.run_page import blocks, run
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Where users start, and what needs TensorFlow. The rest are far quicker on PyTorch.
ON_TENSORFLOW = {"README.md", "keras.md", "serving.md"}


@pytest.mark.slow
@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    backend = "tensorflow" if page.name in ON_TENSORFLOW else "torch"
    if keras.backend.backend() != backend:
        pytest.skip(f"run on {backend}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert "kne" in run(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_reference_is_current():
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.render(), make_api.__doc__
