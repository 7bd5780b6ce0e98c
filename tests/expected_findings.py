"""Says what a cell must find by the findings' fields, so that no test depends on how they are worded."""

_OF_ELEMENTS = ("differing", "total", "worst")


def found(check, **fields):
    """An expected finding: any fields of `Finding` or of its `elements`.

    `words` is a part of its message, for a fact that no field holds.
    """
    return {"check": check, **fields}


def assert_findings(cell, *expected):
    """The cell has these findings, in this order, and no other."""
    assert [finding.check for finding in cell.findings] == [one["check"] for one in expected], cell
    for finding, fields in zip(cell.findings, expected, strict=True):
        assert fields_of(finding, like=fields) == fields, finding


def fields_of(finding, like):
    def value(name):
        if name == "words":
            return like[name] if like[name] in finding.message else finding.message
        return getattr(finding.elements if name in _OF_ELEMENTS else finding, name)

    return {name: value(name) for name in like}
