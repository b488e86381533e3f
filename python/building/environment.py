"""Finds Rust and shaderc for a build by pip, in a shell that has not sourced `scripts/setup.sh`.

It installs nothing, since the set-up may need `sudo`. docs/installing.md has the order in which shaderc is looked for.
"""

import os
import shutil
import subprocess
from collections.abc import MutableMapping, Sequence
from pathlib import Path

Environment = MutableMapping[str, str]

_SYSTEM_LIBRARIES = [
    Path("/usr/lib"),
    Path("/usr/lib64"),
    Path("/usr/local/lib"),
    *Path("/usr/lib").glob("*-linux-gnu"),
]


def prepare(environment: Environment, system_libraries: Sequence[Path] = _SYSTEM_LIBRARIES) -> None:
    """Sets what the set-up would have set, or exits with a message if shaderc can be neither found nor built."""
    home = Path(environment.get("HOME") or Path.home())
    # rustup's installer leaves cargo off the PATH until the next login.
    rustup = Path(environment.get("CARGO_HOME") or home / ".cargo") / "bin"
    if not _has(environment, "cargo") and shutil.which("cargo", path=rustup):
        environment["PATH"] = os.pathsep.join([str(rustup), environment.get("PATH", os.defpath)])

    if "SHADERC_LIB_DIR" in environment or "VULKAN_SDK" in environment:
        return
    cache = Path(environment.get("XDG_CACHE_HOME") or home / ".cache")
    if folder := _installed_shaderc(Path(environment.get("TICKGRAPH_TOOLS") or cache / "tickgraph-tools")):
        environment["SHADERC_LIB_DIR"] = str(folder.absolute())
        return
    missing = [tool for tool in ("cmake", "git") if not _has(environment, tool)]
    if missing and not _system_has_shaderc(environment, system_libraries):
        raise SystemExit(
            f"tickgraph needs the library shaderc. None was found, and building it needs {' and '.join(missing)}.\n"
            "Run `source scripts/setup.sh` in tickgraph's repository, which installs it, and then run pip again.\n"
            "Or set SHADERC_LIB_DIR to a folder that holds it. docs/installing.md has the other ways."
        )


def _has(environment: Environment, program: str) -> bool:
    return shutil.which(program, path=environment.get("PATH", os.defpath)) is not None


def _installed_shaderc(tools: Path) -> Path | None:
    """Where either route of `scripts/install-tools` has left it."""
    if (tools / "conda/installed").is_file():
        return tools / "conda/lib"
    built = list(tools.glob("shaderc-*/libshaderc_combined.a"))
    return max(built, key=os.path.getmtime).parent if built else None


def _system_has_shaderc(environment: Environment, folders: Sequence[Path]) -> bool:
    if any(any(folder.glob("libshaderc*")) for folder in folders):
        return True
    query = ["pkg-config", "--exists", "shaderc"]
    return _has(environment, "pkg-config") and subprocess.run(query, env=environment, check=False).returncode == 0
