import doctest


def test_the_examples_in_the_docs(pytestconfig):
    page = pytestconfig.rootpath / "docs" / "tape.md"
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted > 0
    assert result.failed == 0
