"""The manual's picture: the inventory's form beside the demo's results. `trial.py` has QGIS run this."""

import processing
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QEventLoop, QRect, Qt, QTimer
from qgis.PyQt.QtGui import QImage, QPainter
from qgis.PyQt.QtWidgets import QDockWidget, QSplitter, QToolBar
from qgis.utils import iface

FORM_WIDTH, WINDOW_WIDTH, GAP, HEIGHT = 470, 850, 12, 500


def settle() -> None:
    """Let QGIS finish its tasks and its drawing."""
    while True:
        loop = QEventLoop()
        QTimer.singleShot(500, loop.quit)
        loop.exec()
        if not (QgsApplication.taskManager().countActiveTasks() or iface.mapCanvas().isDrawing()):
            return


settle()
demo = processing.createAlgorithmDialog("silvarum:demo")
demo.show()
demo.runButton().click()
settle()
demo.close()

window = iface.mainWindow()
for part in [*window.findChildren(QDockWidget), *window.findChildren(QToolBar), window.statusBar()]:
    part.setVisible(part.objectName() == "Layers")
window.setFixedSize(WINDOW_WIDTH, HEIGHT)
window.findChild(QDockWidget, "Layers").setFixedWidth(270)
for message in iface.messageBar().items():
    if message.title() != "Silvarum":
        iface.messageBar().popWidget(message)
settle()
iface.mapCanvas().zoomToFullExtent()
iface.mapCanvas().zoomByFactor(1.15)

form = processing.createAlgorithmDialog("silvarum:inventory")
form.show()
form.findChild(QSplitter, "splitter").setSizes([1, 0])  # closes the help
form.setFixedSize(FORM_WIDTH, HEIGHT)
settle()

image = QImage(FORM_WIDTH + GAP + WINDOW_WIDTH, HEIGHT, QImage.Format.Format_RGB32)
image.fill(Qt.GlobalColor.white)
with QPainter(image) as painter:
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawPixmap(QRect(0, 0, FORM_WIDTH, HEIGHT), form.grab())
    painter.drawPixmap(QRect(FORM_WIDTH + GAP, 0, WINDOW_WIDTH, HEIGHT), window.grab())
if not image.convertToFormat(QImage.Format.Format_RGB16).save(globals()["picture"]):
    raise OSError("The picture could not be saved.")
