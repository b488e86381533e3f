"""The licences of all that a wheel carries: shaderc with its libraries, and the Rust crates in the native module.

Usage: `licences.py write FILE` collects the texts, and `licences.py check WHEEL` fails if the wheel lacks one.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any
from zipfile import ZipFile

PROJECT = Path(__file__).resolve().parent.parent
NOTICES = "LICENSE-THIRD-PARTY"

# Each library, its folder among the sources that shaderc-sys holds, and the names of its shared objects.
_LIBRARIES = [
    ("shaderc", "shaderc", "libshaderc"),
    ("glslang", "glslang", "libglslang"),
    ("SPIRV-Tools", "spirv-tools", "libSPIRV-Tools"),
    ("SPIRV-Headers", "spirv-headers", None),
]
_LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def _cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--manifest-path", str(PROJECT / "Cargo.toml")]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def _linked_crates() -> list[dict[str, Any]]:
    """Other people's crates, without macros and build scripts, which leave no code of theirs."""
    tree = _cargo("tree", "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(_cargo("metadata", "--format-version", "1", "--filter-platform", "host-tuple"))["packages"]
    return [it for it in packages if it["source"] and (it["name"], f"v{it['version']}") in linked]


def _texts(folder: Path) -> list[str]:
    found = [path for path in sorted(folder.iterdir()) if _LICENCE_FILE.match(path.name)]
    files = [file for path in found for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    return [file.read_text("utf-8", "replace").strip() for file in files if file.is_file()]


def _stand_in(crate: dict[str, Any]) -> str:
    """For a crate that was published with the name of its licence, but not the text."""
    choices = re.split(r" OR |/", crate["license"] or "")
    if "Apache-2.0" in choices:
        return (PROJECT / "LICENSE-APACHE").read_text("utf-8").strip()
    if "MIT" in choices:
        terms = (PROJECT / "LICENSE-MIT").read_text("utf-8")
        authors = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
        return f"Copyright (c) {authors}\n\n{terms[terms.index('Permission') :].strip()}"
    raise SystemExit(f"the crate {crate['name']} has no text of its licence, {crate['license']}")


def notices() -> str:
    """Each text once, under the names of all that it covers."""
    covered: dict[str, list[str]] = defaultdict(list)
    crates = _linked_crates()
    sources = next(Path(it["manifest_path"]).parent / "build" for it in crates if it["name"] == "shaderc-sys")
    for name, folder, _ in _LIBRARIES:
        for text in _texts(sources / folder):
            covered[text].append(name)
    covered[(PROJECT / "LICENSE-APACHE").read_text("utf-8").strip()].append("Rust's standard library")
    for crate in crates:
        for text in _texts(Path(crate["manifest_path"]).parent) or [_stand_in(crate)]:
            covered[text].append(f"{crate['name']} {crate['version']}")
    rule = "=" * 79
    return "\n".join("\n".join([rule, *names, rule, "", text, ""]) for text, names in covered.items())


def unlicensed(wheel: Path) -> list[str]:
    """What the wheel carries without its licence."""
    with ZipFile(wheel) as archive:
        paths = archive.namelist()
        text = "".join(archive.read(path).decode() for path in paths if path.endswith(f"/licenses/{NOTICES}"))
    named = set(text.splitlines())
    known = tuple(prefix for _, _, prefix in _LIBRARIES if prefix)
    shared = [path.partition(".libs/")[2] for path in paths]
    unknown = [name for name in shared if name and not name.startswith(known)]
    return [name for name, _, _ in _LIBRARIES if name not in named] + unknown


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", file]:
            Path(file).write_text(notices(), "utf-8")
        case ["check", wheel]:
            if missing := unlicensed(Path(wheel)):
                sys.exit(f"the wheel carries these without their licences: {', '.join(missing)}")
        case _:
            sys.exit(__doc__)
