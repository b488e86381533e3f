"""Prints, as JSON, what VTK or Pillow reads from the file that the argument names.

Nothing here knows how tickgraph writes these files. Whatever VTK complains of goes to standard error.
"""

import json
import sys
from pathlib import Path
from typing import Any

from PIL import Image, ImageSequence
from vtkmodules.vtkIOXML import vtkXMLImageDataReader, vtkXMLPolyDataReader
from vtkmodules.vtkIOXMLParser import vtkXMLUtilities


def describe_array(array: Any) -> dict[str, Any]:
    values = [array.GetValue(index) for index in range(array.GetNumberOfValues())]
    return {"type": array.GetDataTypeAsString(), "components": array.GetNumberOfComponents(), "values": values}


def describe_dataset(path: Path) -> dict[str, Any]:
    is_grid = path.suffix == ".vti"
    reader = vtkXMLImageDataReader() if is_grid else vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    dataset = reader.GetOutput()
    data = dataset.GetPointData()
    arrays = [data.GetArray(index) for index in range(data.GetNumberOfArrays())]
    found = {
        "points": [dataset.GetPoint(index) for index in range(dataset.GetNumberOfPoints())],
        "arrays": {array.GetName(): describe_array(array) for array in arrays},
        "active": [None if array is None else array.GetName() for array in (data.GetScalars(), data.GetVectors())],
    }
    if is_grid:
        return {**found, "sides": dataset.GetDimensions()}
    return {**found, "cells": [dataset.GetCell(index).GetPointId(0) for index in range(dataset.GetNumberOfVerts())]}


def describe_collection(path: Path) -> list[dict[str, Any]]:
    """The reader of whole collections is part of ParaView. It finds the frames with this parser of VTK's."""
    root = vtkXMLUtilities.ReadElementFromFile(str(path))
    assert (root.GetName(), root.GetAttribute("type")) == ("VTKFile", "Collection")
    collection = root.FindNestedElementWithName("Collection")
    entries = [collection.GetNestedElement(index) for index in range(collection.GetNumberOfNestedElements())]
    return [
        {"time": float(entry.GetAttribute("timestep")), **describe_dataset(path.parent / entry.GetAttribute("file"))}
        for entry in entries
    ]


def describe_picture(path: Path) -> dict[str, Any]:
    with Image.open(path) as picture:
        picture.verify()  # This checks the checksum of every chunk, and leaves the picture unusable.
    with Image.open(path) as picture:
        frames = [list(frame.tobytes()) for frame in ImageSequence.Iterator(picture)]
        return {"mode": picture.mode, "size": picture.size, "duration": picture.info.get("duration"), "frames": frames}


if __name__ == "__main__":
    file = Path(sys.argv[1])
    describe = {".png": describe_picture, ".pvd": describe_collection}.get(file.suffix, describe_dataset)
    print(json.dumps(describe(file)))
