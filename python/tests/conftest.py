"""Lets `scripts/guard skips` see the skips here, and makes the engine's logged errors fail a test."""

import logging

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def no_logged_errors(caplog):
    yield
    assert [record.message for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


def pytest_terminal_summary(terminalreporter):
    """Prints each skip as cargo prints an ignored test. One name stands for all of a test's parameters."""
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        terminalreporter.write_line(f"test {report.nodeid.partition('[')[0]} ... ignored, {reason}")
