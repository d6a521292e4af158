"""Every Python example in the manual and the READMEs runs."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("packages/*/README.md"), *ROOT.glob("docs/**/*.md")]


@pytest.mark.parametrize(
    "page",
    sorted(page for page in PAGES if "```python" in page.read_text()),
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_run(page, code_of, tmp_path):
    # From a file, because task decorators read their function's source.
    script = tmp_path / "example.py"
    script.write_text(code_of(page))
    runpy.run_path(str(script))
