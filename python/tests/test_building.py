"""What pip's build finds with no variable of the set-up, and the licences that a wheel carries."""

from runpy import run_path
from zipfile import ZipFile

import pytest
from support import ROOT

prepare = run_path(str(ROOT / "python/building/environment.py"))["prepare"]
licences = run_path(str(ROOT / "python/building/licences.py"))


def prepared(home, *files, **variables):
    for name in files:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch(0o755)
    environment = {"HOME": str(home), "PATH": str(home / "bin"), **variables}
    prepare(environment, [home / "lib"])
    return environment


@pytest.mark.parametrize(
    ("file", "folder"), [("conda/installed", "conda/lib"), ("shaderc-0.10.1/libshaderc_combined.a", "shaderc-0.10.1")]
)
def test_the_build_finds_what_the_set_up_installed(tmp_path, file, folder):
    environment = prepared(tmp_path, f".cache/tickgraph-tools/{file}", ".cargo/bin/cargo")
    assert environment["SHADERC_LIB_DIR"] == str(tmp_path / ".cache/tickgraph-tools" / folder)
    assert environment["PATH"] == f"{tmp_path}/.cargo/bin:{tmp_path}/bin"
    assert prepared(tmp_path, SHADERC_LIB_DIR="mine")["SHADERC_LIB_DIR"] == "mine"


@pytest.mark.parametrize("file", ["bin/cmake", "lib/libshaderc.so"])
def test_the_build_says_what_to_do_only_if_it_cannot_get_shaderc(tmp_path, file):
    with pytest.raises(SystemExit, match=r"needs cmake\.\nRun `source scripts/setup.sh`"):
        prepared(tmp_path, "bin/git")
    assert "SHADERC_LIB_DIR" not in prepared(tmp_path, file)


def test_a_wheel_needs_the_licence_of_each_library(tmp_path):
    text = licences["notices"]()
    names = {line.split()[0] for line in text.splitlines() if len(line.split()) in (1, 2)}
    assert names >= {"shaderc", "glslang", "SPIRV-Tools", "SPIRV-Headers", "pyo3", "naga", "ash", "bevy_ecs"}
    assert "3Dlabs" in text, "glslang's own text names its first authors"

    def unlicensed(files):
        with ZipFile(tmp_path / "a.whl", "w") as wheel:
            for name in files:
                wheel.writestr(name, text)
        return licences["unlicensed"](tmp_path / "a.whl")

    notices, glslang = "t.dist-info/licenses/LICENSE-THIRD-PARTY", "t.libs/libglslang-a7.so.16"
    assert unlicensed([notices, glslang]) == []
    assert "glslang" in unlicensed([glslang])
    assert unlicensed([notices, "t.libs/libother.so"]) == ["libother.so"]
