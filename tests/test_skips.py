import pytest

TESTS = """
import pytest

def test_without_a_gpu():
    pytest.skip("needs a GPU")

def test_without_a_package():
    pytest.importorskip("absent_package")

@pytest.mark.skip(reason="broken")
def test_marked():
    pass
"""


@pytest.mark.parametrize(
    ("flags", "counts"),
    [((), {"skipped": 4}), (("--strict-skips",), {"skipped": 1, "failed": 1, "errors": 2})],
)
def test_only_the_listed_reasons_pass_when_skips_are_strict(pytester, flags, counts):
    pytester.makepyfile(test_some=TESTS, test_whole="import pytest\npytest.importorskip('absent_package')")
    result = pytester.runpytest("-p", "tests.skips", "--continue-on-collection-errors", *flags)
    result.assert_outcomes(**counts)
