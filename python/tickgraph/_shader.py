"""Shaders: where the code is, and how to compile it. Making one reads no file and compiles nothing."""

import os
from collections.abc import Iterable, Mapping
from typing import TypedDict, Unpack

from tickgraph import _native

Path = str | os.PathLike[str]


class ShaderOptions(TypedDict, total=False):
    defines: Mapping[str, object]
    includes: Mapping[str, str]
    include_dirs: Iterable[Path]
    entry_point: str
    label: str


class Shader:
    """A compute shader. Each way of making one takes these keywords:

    - `defines`: macros for GLSL or HLSL.
    - `includes`: texts for `#include`, by name.
    - `include_dirs`: folders for `#include` to search.
    - `entry_point`: the function to run.
    - `label`: the file name that errors show.
    """

    __slots__ = ("_native",)
    _native: _native.Shader

    def __init__(self) -> None:
        raise TypeError("make a shader with Shader.file, Shader.glsl, Shader.wgsl, Shader.hlsl or Shader.spirv")

    @staticmethod
    def file(path: Path, **options: Unpack[ShaderOptions]) -> "Shader":
        """A file. It is GLSL unless its name ends in `.wgsl`, `.hlsl`, `.spv` or `.spvasm`."""
        return _shader("file", os.path.abspath(path), **options)

    @staticmethod
    def glsl(source: str, **options: Unpack[ShaderOptions]) -> "Shader":
        """GLSL source."""
        return _shader("glsl", source, **options)

    @staticmethod
    def wgsl(source: str, **options: Unpack[ShaderOptions]) -> "Shader":
        """WGSL source."""
        return _shader("wgsl", source, **options)

    @staticmethod
    def hlsl(source: str, **options: Unpack[ShaderOptions]) -> "Shader":
        """HLSL source."""
        return _shader("hlsl", source, **options)

    @staticmethod
    def spirv(code: bytes | bytearray | memoryview, **options: Unpack[ShaderOptions]) -> "Shader":
        """The contents of a `.spv` file."""
        return _shader("spirv", memoryview(code).tobytes(), **options)

    def __repr__(self) -> str:
        return f"<tickgraph.Shader {self._native.name()}>"


def _shader(
    kind: str,
    code: str | bytes,
    *,
    defines: Mapping[str, object] | None = None,
    includes: Mapping[str, str] | None = None,
    include_dirs: Iterable[Path] = (),
    entry_point: str | None = None,
    label: str | None = None,
) -> Shader:
    # `#if` knows neither `True` nor `true`.
    macros = [(name, str(int(it) if isinstance(it, bool) else it)) for name, it in (defines or {}).items()]
    listed = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs
    folders = [os.path.abspath(folder) for folder in listed]
    shader = object.__new__(Shader)
    shader._native = _native.Shader(kind, code, macros, list((includes or {}).items()), folders, entry_point, label)
    return shader


def as_shader(shader: Shader | Path) -> Shader:
    """A path stands for the shader in that file."""
    if isinstance(shader, str) and "\n" in shader:
        raise TypeError("a string is the path of a shader; give source to Shader.glsl, Shader.wgsl or Shader.hlsl")
    return shader if isinstance(shader, Shader) else Shader.file(shader)
