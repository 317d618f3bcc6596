"""A run's files on the map, and its report at hand. QGIS applies the style that lies beside each file."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Sequence

from qgis.core import (
    Qgis,
    QgsLayerTree,
    QgsLayerTreeGroup,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QTimer, QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QPushButton
from qgis.utils import iface

from .open_layers import layers_of

_RASTERS = (".tif", ".vrt")
# From the top of the legend down; other vectors follow these, and other rasters those.
_ORDER = ("plots", "tops", "trees", "stands", "volume", "basal_area", "stem_density", "chm", "dtm")
_SMALL = (QgsWkbTypes.GeometryType.PointGeometry, QgsWkbTypes.GeometryType.NullGeometry)
_BUTTONS = {".html": "Open the report", ".pdf": "Open the field map"}


def map_files(written: Sequence[Path], outputs: Sequence[Path]) -> list[Path]:
    """The files to add to the map, from the top down. A table is added only if it is itself the output."""

    def is_shown(file: Path) -> bool:
        if file in outputs:
            return file.suffix.lower() in (*_RASTERS, ".gpkg", ".csv")
        if file.parent in outputs:
            return file.suffix in (*_RASTERS, ".gpkg")
        return file.suffix == ".gpkg" and file.with_suffix(".qml") in written  # a part of a large layer

    def place(file: Path) -> tuple[bool, int, str]:
        return is_raster(file), _ORDER.index(file.stem) if file.stem in _ORDER else len(_ORDER), file.name

    return sorted(filter(is_shown, written), key=place)


def add_to_map(files: Sequence[Path], project: QgsProject, output: Path, name: str) -> None:
    """Add those that are not there yet, with `name` for the output's own layer or group.

    A folder's go in a group, with one vector and one raster shown.
    """
    new = [file for file in files if not layers_of(project, [str(file)])]
    if not new:
        return
    group = project.layerTreeRoot()
    top = _below_points(group)
    if output.is_dir():
        shown = {layer.id() for layer in layers_of(project, map(str, files))}
        parents = [node.parent() for node in group.findLayers() if node.layerId() in shown]
        earlier = [parent for parent in parents if parent.name() == name]
        group = earlier[0] if earlier else group.insertGroup(top, name)
        top = 0
    vectors = [file for file in files if not is_raster(file)]
    visible = [file for file in vectors if file.stem == "stands"] or vectors[:1]
    visible += [file for file in files if is_raster(file)][:1]
    for file in new:
        if (layer := _opened(file, name if file == output else file.stem)).isValid():
            project.addMapLayer(layer, False)
            node = group.insertLayer(min(top + files.index(file), len(group.children())), layer)
            node.setItemVisibilityChecked(file in visible)
            node.setExpanded(file in visible)
    group.setExpanded(False)  # QGIS 3.22 shows a new group closed, though it counts it as open
    group.setExpanded(True)


def _below_points(root: QgsLayerTreeGroup) -> int:
    """The first place in the legend from which a new map hides none of the plots at its top."""
    for place, node in enumerate(root.children()):
        layers = [each.layer() for each in (node.findLayers() if QgsLayerTree.isGroup(node) else [node])]
        if not all(isinstance(each, QgsVectorLayer) and each.geometryType() in _SMALL for each in layers):
            return place
    return len(root.children())


def offer(written: Sequence[Path], output: Path, title: str) -> None:
    """Put buttons for the report and the folder above the map."""
    if iface is None:
        return
    targets = {_BUTTONS[file.suffix]: file for file in reversed(written) if file.suffix in _BUTTONS}
    targets["Open the folder"] = output if output.is_dir() else output.parent
    message = iface.messageBar().createMessage("Silvarum", f"{title} has finished.")
    for words, path in targets.items():
        button = QPushButton(words, message)
        button.pressed.connect(partial(_open_outside, path))
        message.layout().addWidget(button)
    for earlier in iface.messageBar().items():
        if earlier.title() == "Silvarum":
            iface.messageBar().popWidget(earlier)
    # QGIS is about to say "Task complete", which would cover it.
    QTimer.singleShot(100, lambda: iface.messageBar().pushWidget(message, Qgis.MessageLevel.Success, 0))


def _open_outside(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))


def is_raster(file: Path) -> bool:
    return file.suffix.lower() in _RASTERS


def _opened(file: Path, name: str) -> QgsMapLayer:
    return (QgsRasterLayer if is_raster(file) else QgsVectorLayer)(str(file), name)
