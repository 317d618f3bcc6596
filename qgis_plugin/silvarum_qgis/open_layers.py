"""Layers whose files a run replaces. Windows cannot replace an open file, and QGIS would show the old one."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Iterable

from qgis.core import QgsDataProvider, QgsMapLayer, QgsMapLayerStyle, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QCoreApplication, QObject, Qt, QThread, pyqtSignal, pyqtSlot
from qgis.utils import iface

from .program import RunError
from .sources import file_of


@dataclass(frozen=True)
class ClosedLayer:
    """What it takes to open a layer again. `style` is None if it had the one that came with the file."""

    layer_id: str
    source: str
    style: QgsMapLayerStyle | None


class OpenLayers(QObject):
    """Closes a project's layers and opens them again, in place. Any thread may ask; the main one does it."""

    _closing = pyqtSignal(list)
    _reopening = pyqtSignal()

    def __init__(self, project: QgsProject | None) -> None:
        super().__init__()
        self._project = project
        self._closed: list[ClosedLayer] = []
        self._edited: list[str] = []
        self.moveToThread(QCoreApplication.instance().thread())
        self._closing.connect(self._close, Qt.ConnectionType.BlockingQueuedConnection)
        self._reopening.connect(self._reopen, Qt.ConnectionType.BlockingQueuedConnection)

    def close(self, files: list[str]) -> None:
        """Let go of these files. Raise if a layer of one has edits that would be lost."""
        if QThread.currentThread() == self.thread():
            self._close(files)
        else:
            self._closing.emit(files)
        if self._edited:
            raise RunError(
                f"The layer {self._edited[0]} has unsaved edits, and this run would replace its file. "
                "Choose another output, or discard the edits."
            )

    def reopen(self) -> None:
        if QThread.currentThread() == self.thread():
            self._reopen()
        elif self._closed:
            self._reopening.emit()

    @pyqtSlot(list)
    def _close(self, files: list[str]) -> None:
        layers = layers_of(self._project, files)
        self._edited = [each.name() for each in layers if _is_vector(each) and each.isModified()]
        if self._edited or not layers:
            return
        if iface is not None:
            iface.mapCanvas().stopRendering()
        for layer in layers:
            if _is_vector(layer) and layer.isEditable():
                layer.rollBack()
            self._closed.append(ClosedLayer(layer.id(), layer.source(), _own_style(layer)))
            _set_source(layer, "")

    @pyqtSlot()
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
