"""Reads what a method's docstring says about it and its parameters."""

import re

_SPHINX_FIELD = re.compile(r"^\s*:(?:param|returns?|raises?|type|rtype)\b", re.MULTILINE)
_NUMPY_SECTION = re.compile(r"^Parameters\n-{3,}$", re.MULTILINE)
_END_OF_SUMMARY = re.compile(r"\n\s*\n|^\s*(?::\w+[ :](?!`)|\.\. |(?:Args|Returns|Raises):$)", re.MULTILINE)


def summary(docstring: str) -> str:
    """Return the first paragraph."""
    return _one_line(_END_OF_SUMMARY.split(docstring, maxsplit=1)[0])


def parameter_descriptions(docstring: str) -> dict[str, str]:
    """Return the description of each parameter, from a Sphinx, Google or NumPy docstring."""
    import griffe  # Dag parsing should not pay for this import.

    parse = griffe.parse_google
    if _SPHINX_FIELD.search(docstring):
        parse = griffe.parse_sphinx  # type: ignore[assignment]
    elif _NUMPY_SECTION.search(docstring):
        parse = griffe.parse_numpy  # type: ignore[assignment]
    # griffe finds a Google section only after a summary and a blank line.
    spaced = re.sub(r"(?m)^Args:$", "\nArgs:", f"Summary.\n\n{docstring}")
    return {
        parameter.name: _one_line(parameter.description)
        for section in parse(griffe.Docstring(spaced), warnings=False)
        if section.kind is griffe.DocstringSectionKind.parameters
        for parameter in section.value
    }


def _one_line(text: str) -> str:
    return " ".join(text.split())
