"""Lays the package out as an installer would, around a native module that cargo has built.

Usage: assemble.py LIBRARY FOLDER. The folder then goes on PYTHONPATH, and links to the sources.
"""

import shutil
import sys
import tomllib
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent


def main(library: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    package = folder / "tickgraph"
    package.mkdir(parents=True)
    for source in (PROJECT / "tickgraph").iterdir():
        if source.name != "__pycache__" and source.suffix != ".so":
            (package / source.name).symlink_to(source)
    (package / "_native.abi3.so").symlink_to(library)

    # pytest finds the plugin through these.
    groups = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [line for group, entries in groups.items() for line in [f"[{group}]", *map(" = ".join, entries.items())]]
    metadata = folder / "tickgraph-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: tickgraph\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
