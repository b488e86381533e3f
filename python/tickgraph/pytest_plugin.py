"""The pytest plugin: the `gpu` fixture, skips for missing features, and scenario files as tests.

pytest loads it wherever tickgraph is installed, so it does nothing to a test that does not ask for it. Scenarios run in
the worker processes of `tickgraph test`, where a crash or a timeout costs one case.
"""

import os
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from tickgraph import Manager, MissingFeatureError, _native
from tickgraph._arguments import names
from tickgraph._process import name_worker_command

__all__: list[str] = []

_POOL = pytest.StashKey[_native.Pool]()
_LACKS_LAYER = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tickgraph")
    group.addoption("--tickgraph-device", metavar="DEVICE", help="a device's index, or part of its name")
    for flag, effect in [
        ("sanitize", "fail when a shader goes out of bounds, races, or reads what nothing has written"),
        ("trap-nan", "fail when a shader writes a NaN or an infinity"),
        ("no-validation", "run without the Vulkan validation layer"),
        ("paranoid", "rerun each scenario with changes that must not alter its results"),
        ("bless", "rewrite the golden files of scenarios"),
    ]:
        group.addoption(f"--tickgraph-{flag}", action="store_true", help=effect)
    parser.addini("tickgraph_scenarios", "patterns of the scenario files to collect", "args", ["test_*.toml"])


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "tickgraph(requires=(), **options): skip unless the device has these features, and open `gpu` with the options",
    )


def pytest_unconfigure(config: pytest.Config) -> None:
    if _POOL in config.stash:
        # This ends the workers.
        del config.stash[_POOL]


def _options(config: pytest.Config) -> dict[str, Any]:
    """`validation` is `None` for "if the layer is installed"."""
    return {
        "device": config.getoption("tickgraph_device"),
        "validation": False if config.getoption("tickgraph_no_validation") else None,
        "sanitize": config.getoption("tickgraph_sanitize"),
        "trap_nan": config.getoption("tickgraph_trap_nan"),
    }


def _open(config: pytest.Config, options: dict[str, Any]) -> Manager:
    validation = options.pop("validation")
    if validation is not None or _LACKS_LAYER in config.stash:
        return Manager(validation=bool(validation), **options)
    try:
        return Manager(validation=True, **options)
    except MissingFeatureError as error:
        # If something else is missing, this fails too.
        manager = Manager(**options)
        config.stash[_LACKS_LAYER] = True
        warnings.warn(pytest.PytestWarning(f"tickgraph runs without validation: {error}"), stacklevel=1)
        return manager


@pytest.fixture
def gpu(request: pytest.FixtureRequest) -> Iterator[Manager]:
    """A new `tickgraph.Manager` under the validation layer. Any message of the layer fails the test."""
    options = _options(request.config)
    required: list[str] = []
    # A test's own marker comes last, and so wins over its module's.
    for marker in reversed(list(request.node.iter_markers("tickgraph"))):
        if marker.args:
            raise TypeError('the marker takes only keywords, as in tickgraph(requires="shaderFloat64")')
        options |= marker.kwargs
        required += names(options.pop("requires", ()))
    for feature in required:
        _native.check_feature(feature)

    try:
        manager = _open(request.config, options)
    except MissingFeatureError as error:
        pytest.skip(str(error))
    with manager:
        if missing := [feature for feature in required if feature not in manager.device.features]:
            pytest.skip(f"the device lacks {', '.join(missing)}")
        yield manager
    _fail_on_messages(manager)


def _fail_on_messages(manager: Manager) -> None:
    if messages := manager.take_validation_messages():
        pytest.fail("\n".join([f"the validation layer gave {len(messages)} messages", *messages[:5]]), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    manager = pyfuncitem.funcargs.get("gpu")
    if not isinstance(manager, Manager):
        return (yield)
    try:
        outcome = yield
    except MissingFeatureError as error:
        pytest.skip(str(error))
    _fail_on_messages(manager)
    return outcome


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".toml" or file_path.name in ("pyproject.toml", "Cargo.toml"):
        return None
    patterns = parent.config.getini("tickgraph_scenarios")
    if parent.session.isinitpath(file_path) or any(file_path.match(pattern) for pattern in patterns):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    """A scenario, with a test for each case of its matrix."""

    def collect(self) -> Iterator[pytest.Item]:
        path = os.fspath(self.path)
        for case in _native.discover(path):
            yield ScenarioCase.from_parent(self, name=self.path.stem + case.name().removeprefix(path), case=case)


class ScenarioCase(pytest.Item):
    """One case, which is judged as `tickgraph test` judges it."""

    def __init__(self, *, case: _native.Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._case = case

    def runtest(self) -> None:
        config = self.config
        if _POOL not in config.stash:
            name_worker_command()
            paranoid, bless = config.getoption("tickgraph_paranoid"), config.getoption("tickgraph_bless")
            config.stash[_POOL] = _native.Pool(_options(config), paranoid, bless)
        outcome, message, details, output, warning = config.stash[_POOL].run(self._case)
        if warning is not None and _LACKS_LAYER not in config.stash:
            config.stash[_LACKS_LAYER] = True
            warnings.warn(pytest.PytestWarning(f"tickgraph: {warning}"), stacklevel=1)
        self.add_report_section("call", "stdout", output)
        if outcome == "skip":
            pytest.skip(message)
        if outcome == "expected_failure":
            pytest.xfail(message)
        if outcome != "pass":
            pytest.fail(details, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
