"""With `--strict-skips`, a test that skips fails instead, unless its reason is one of a few.

Otherwise a package that CI forgot to install would switch its tests off in silence.
"""

import pytest

# How each allowed reason starts. No package can mend these.
ALLOWED = (
    "needs a GPU",
    "needs 12 GB on the GPU",
    "needs clang",  # a second compiler
    "only x86 flushes",
    "../shared/data is absent",
    "its data is not in the checkout",
    "downloads ",  # published networks, from the hub
    "tests/sequences has its layers",
)


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="Fail on a skip that tests/skips.py lacks.")


def checked(report, config):
    if config.getoption("strict_skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(ALLOWED):
            report.outcome, report.longrepr = "failed", f"tests/skips.py does not allow this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return checked((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return checked((yield), collector.config)
