"""Layers whose files a run replaces. Windows cannot replace an open file, and QGIS would show the old one."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Iterable

from qgis.core import QgsDataProvider, QgsMapLayer, QgsMapLayerStyle, QgsProject, QgsVectorLayer
from qgis.utils import iface

from .main_thread import in_main_thread
from .program import RunError
from .sources import file_of


@dataclass(frozen=True)
class ClosedLayer:
    """What it takes to open a layer again. `style` is None if it had the one that came with the file."""

    layer_id: str
    source: str
    style: QgsMapLayerStyle | None


class OpenLayers:
    """Closes a project's layers and opens them again, in place. Any thread may ask."""

    def __init__(self, project: QgsProject | None) -> None:
        self._project = project
        self._closed: list[ClosedLayer] = []

    def close(self, files: list[str]) -> None:
        """Let go of these files. Raise if a layer of one has edits that would be lost."""
        in_main_thread(lambda: self._close(files))

    def reopen(self) -> None:
        if self._closed:
            in_main_thread(self._reopen)

    def _close(self, files: list[str]) -> None:
        layers = layers_of(self._project, files)
        if edited := [each.name() for each in layers if _is_vector(each) and each.isModified()]:
            raise RunError(
                f"The layer {edited[0]} has unsaved edits, and this run would replace its file. "
                "Choose another output, or discard the edits."
            )
        if layers and iface is not None:
            iface.mapCanvas().stopRendering()
        for layer in layers:
            if _is_vector(layer) and layer.isEditable():
                layer.rollBack()
            self._closed.append(ClosedLayer(layer.id(), layer.source(), _own_style(layer)))
            _set_source(layer, "")

    def _reopen(self) -> None:
        while self._closed:
            closed = self._closed.pop()
            if (layer := self._project.mapLayer(closed.layer_id)) is None:
                continue
            _set_source(layer, closed.source)
            if closed.style is None:
                layer.loadDefaultStyle()
            else:
                closed.style.writeToLayer(layer)
            layer.triggerRepaint()


def layers_of(project: QgsProject | None, files: Iterable[str]) -> list[QgsMapLayer]:
    """The project's layers that show any of `files`."""
    wanted = set(map(_identity, files))
    layers = project.mapLayers().values() if project else []
    return [layer for layer in layers if layer.source() and _identity(file_of(layer)) in wanted]


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _is_vector(layer: QgsMapLayer) -> bool:
    return isinstance(layer, QgsVectorLayer)


def _set_source(layer: QgsMapLayer, source: str) -> None:
    layer.setDataSource(source, layer.name(), layer.providerType(), QgsDataProvider.ProviderOptions())


def _own_style(layer: QgsMapLayer) -> QgsMapLayerStyle | None:
    """A style that the user changed is kept. Ours is read anew, since its classes follow the values."""
    as_written = type(layer)(layer.source(), layer.name(), layer.providerType())
    if _look(layer) == _look(as_written):
        return None
    style = QgsMapLayerStyle()
    style.readFromLayer(layer)
    return style


def _look(layer: QgsMapLayer) -> object:
    if (renderer := layer.renderer()) is None:
        return None
    if _is_vector(layer):
        return renderer.dump(), layer.labelsEnabled(), layer.opacity()
    return [(label, colour.name()) for label, colour in renderer.legendSymbologyItems()], layer.opacity()
