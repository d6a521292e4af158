import re

import pytest

PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="session")
def code_of():
    """Join a page's Python blocks, keeping their line numbers for tracebacks."""

    def code_of(page):
        text, code = page.read_text(), ""
        for block in PYTHON_BLOCK.finditer(text):
            code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
        return code

    return code_of
