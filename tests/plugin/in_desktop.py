"""What a user does in QGIS's window. QGIS runs this in `work`, and `test_in_qgis.py` judges `seen.json`.

It also leaves pictures there.
"""

import csv
import json
import math
import os
import shutil
import sys
import time
from pathlib import Path

import processing
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsField,
    QgsProcessingAlgRunnerTask,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
    QgsRasterLayer,
    QgsRenderContext,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QEventLoop, Qt, QTimer
from qgis.PyQt.QtGui import QStandardItem
from qgis.PyQt.QtWidgets import QListView, QPushButton, QTextEdit, QToolButton
from qgis.utils import iface

WORK = Path(globals()["work"])
PROJECT, REGISTRY = QgsProject.instance(), QgsApplication.processingRegistry()
seen = {"errors": []}


def wait(is_over=lambda: True):
    while True:
        loop = QEventLoop()
        QTimer.singleShot(200, loop.quit)
        loop.exec()
        if is_over():
            return


def is_idle():
    return not QgsApplication.taskManager().countActiveTasks()


def pick(dialog, name, files):
    """Tick files in a box's list, as its button Add File(s) does."""
    dialog.mainWidget().wrappers[name].wrappedWidget().findChild(QToolButton).click()
    listed = dialog.findChild(QListView, "mSelectionList")
    for file in files:
        item = QStandardItem(str(file))
        item.setData(str(file), Qt.ItemDataRole.UserRole)
        listed.model().appendRow(item)
        item.setCheckState(Qt.CheckState.Checked)


def fill_in(name, source_files=(), **values):
    """Fill in a form and press Run. Return its log."""
    dialog = processing.createAlgorithmDialog(f"silvarum:{name}")
    dialog.setParameters({key: str(each) if isinstance(each, Path) else each for key, each in values.items()})
    dialog.resize(1000, 700)
    dialog.show()
    if source_files:
        pick(dialog, "source_files", source_files)
    dialog.runButton().click()
    if values.get("title") == "Cancel me":
        QTimer.singleShot(1500, dialog.cancelButton().click)
    wait(is_idle)
    dialog.grab().save(str(WORK / f"log_{name}.png"))
    log = dialog.findChild(QTextEdit, "txtLog").toPlainText()
    dialog.close()
    return log


def layer(name):
    return PROJECT.mapLayersByName(name)[0]


def add(source, name, provider="ogr"):
    return PROJECT.addMapLayer(QgsVectorLayer(str(source), name, provider))


def photograph(name):
    iface.mapCanvas().zoomToFullExtent()
    iface.mapCanvas().waitWhileRendering()
    wait(lambda: not iface.mapCanvas().isDrawing())
    iface.mainWindow().grab().save(str(WORK / f"{name}.png"))
    placed = iface.mapCanvas().labelingResults().labelsWithinRect(iface.mapCanvas().extent())
    seen.setdefault("labels", {})[name] = sorted({each.labelText for each in placed})


def classes_drawn(vector):
    """For each feature, the lines of the legend that it is drawn by."""
    renderer, context = vector.renderer().clone(), QgsRenderContext()
    legend = renderer.legendSymbolItems()
    renderer.startRender(context, vector.fields())
    classes = []
    for feature in vector.getFeatures():
        context.expressionContext().setFeature(feature)
        keys = renderer.legendKeysForFeature(feature, context)
        classes.append([each.label() for each in legend if each.ruleKey() in keys])
    renderer.stopRender(context)
    return classes


def untouched_forms():
    """The options that each form would send, if the user touched nothing."""
    from silvarum_qgis.fields import arguments_of
    from silvarum_qgis.parameters import value_of

    sent = {}
    for algorithm in REGISTRY.providerById("silvarum").algorithms():
        if algorithm.name() != "set_up":
            dialog = processing.createAlgorithmDialog(algorithm.id())
            context, wrappers = processing.tools.dataobjects.createContext(), dialog.mainWidget().wrappers
            options = [each for each in algorithm._command["options"] if not each["required"]]
            values = {}
            for field in algorithm._fields:
                if field.option in options:
                    given = wrappers[field.name].parameterValue()
                    given = getattr(given, "sink", given)
                    parameter = algorithm.parameterDefinition(field.name)
                    values[field.name] = value_of(field, parameter, given, context, None)
            sent[algorithm.name()] = arguments_of({"name": "", "options": options}, values)
            dialog.deleteLater()
    return sent


def measure_in_the_field():
    with (WORK / "field/plots.csv").open(encoding="utf-8-sig") as file:
        plots = [row | {"visited": "yes"} for row in csv.DictReader(file) if row["role"] != "spare"]
    with (WORK / "forest.csv").open() as file:
        stems = list(csv.DictReader(file))
    trees = [
        {"plot_id": plot["plot_id"], **{name: stem[name] for name in ("species", "dbh_cm", "height_m")}}
        for plot in plots
        for stem in stems
        if math.dist(*([float(each["x"]), float(each["y"])] for each in (plot, stem))) <= 9
    ]
    for name, rows in (("plots.csv", plots), ("trees.csv", trees)):
        with (WORK / "field" / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


def tutorial():
    tiles, logs = WORK / "tiles", seen.setdefault("logs", {})
    logs["check"] = fill_in("check", points=tiles)
    logs["delineate"] = fill_in("delineate", source=tiles, size=0.6, min_size=0.2, output=WORK / "drawn.gpkg")
    seen["drawn"] = classes_drawn(layer("drawn"))
    files = [str(file) for file in tiles.glob("*.laz")]
    logs["design"] = fill_in(
        "design", source_files=files, count=12, radius=9, spares=2, output=WORK / "field"
    )
    seen["plots"] = classes_drawn(layer("plots"))
    waypoints = add(f"{WORK}/field/plots.gpx|layername=waypoints", "waypoints")
    seen["waypoints"] = {each["name"]: list(each.geometry().asPoint()) for each in waypoints.getFeatures()}
    seen["waypoints_drawn"] = classes_drawn(waypoints)
    photograph("field")
    PROJECT.removeMapLayer(waypoints)
    measure_in_the_field()
    field = {"plots": WORK / "field/plots.csv", "trees": WORK / "field/trees.csv", "equations": "finland"}
    logs["plots"] = fill_in("plots", points=tiles, **field, output=WORK / "plot_table.csv")
    logs["cancelled"] = fill_in("inventory", points=tiles, title="Cancel me", output=WORK / "cancelled")
    logs["refused"] = fill_in("delineate", source=tiles, size=1, min_size=5, output=WORK / "refused.gpkg")
    more = {"stands": layer("drawn").id(), "title": "-Mäntylä", "budget": 1}
    logs["inventory"] = fill_in("inventory", points=tiles, **field, **more, output=WORK / "inventory")
    seen["stands"] = classes_drawn(layer("stands"))
    seen["headings"] = {
        name: layer(name).renderer().legendSymbolItems()[0].label() for name in ("drawn", "stands")
    }
    nodes = PROJECT.layerTreeRoot().findGroup("inventory").findLayers()
    seen["order"] = [each.name() for each in PROJECT.layerTreeRoot().layerOrder()]
    seen["shown"] = [node.name() for node in nodes if node.isVisible()]
    seen["renderers"] = {node.name(): node.layer().renderer().type() for node in nodes}
    wait()
    seen["buttons"] = [each.text() for each in iface.messageBar().currentItem().findChildren(QPushButton)]
    PROJECT.layerTreeRoot().findLayer(layer("drawn")).setItemVisibilityChecked(False)
    photograph("inventory")
    PROJECT.layerTreeRoot().findLayer(layer("stands")).setItemVisibilityChecked(False)
    PROJECT.layerTreeRoot().findLayer(layer("trees")).setItemVisibilityChecked(True)
    photograph("trees")


def model():
    """Two steps with temporary outputs, in a thread of their own, as from the Model Designer."""
    fixed = QgsProcessingModelChildParameterSource.fromStaticValue
    table, metrics = (str(WORK / "inventory" / name) for name in ("plots.csv", "metrics.tif"))
    steps = {
        "fit": {"table": fixed(table), "target": fixed("basal_area_m2_ha"), "predictors": fixed("zmean")},
        "predict": {
            "model": QgsProcessingModelChildParameterSource.fromChildOutput("fit", "output"),
            "source": fixed([metrics]),
        },
    }
    chain = QgsProcessingModelAlgorithm("chain", "")
    for name, sources in steps.items():
        step = QgsProcessingModelChildAlgorithm(f"silvarum:model_{name}")
        step.setChildId(name)
        for parameter, source in sources.items():
            step.addParameterSources(parameter, [source])
        chain.addChildAlgorithm(step)
    context, feedback = processing.tools.dataobjects.createContext(), QgsProcessingFeedback()
    task = QgsProcessingAlgRunnerTask(chain, {}, context, feedback)
    QgsApplication.taskManager().addTask(task)
    wait(is_idle)
    seen["logs"]["model"] = feedback.textLog()
    made = PROJECT.mapLayersByName("Model predict")
    seen["modelled"] = [[each.renderer().type(), each.thread() == PROJECT.thread()] for each in made]


def rerun():
    def measure(**options):
        products = ["chm", "dtm", "tops"]
        return fill_in("measure", points=WORK / "tiles", products=products, output=WORK / "maps", **options)

    def state():
        deleted = [os.path.realpath(each) for each in Path("/proc/self/fd").glob("*")]
        return {
            "layers": sorted(PROJECT.mapLayers()),
            "cell": layer("chm").rasterUnitsPerPixelX(),
            "tops": layer("tops").featureCount(),
            "opacity": layer("dtm").opacity(),
            "renderers": [layer(name).renderer().type() for name in ("chm", "dtm", "tops")],
            "held": [each for each in deleted if "(deleted)" in each and "maps" in each],
        }

    PROJECT.clear()
    measure()
    layer("dtm").setOpacity(0.5)
    photograph("maps")
    seen["before"] = state()
    seen["logs"]["rerun"] = measure(resolution=2, min_height=20)
    seen["after"] = state()
    layer("tops").startEditing()
    layer("tops").deleteFeature(1)
    seen["logs"]["edited"] = measure()
    seen["edits_kept"] = layer("tops").isModified()
    layer("tops").rollBack()


def sent_for(name, given):
    """The file that Silvarum would get for an input of the inventory."""
    algorithm, feedback = REGISTRY.createAlgorithmById("silvarum:inventory"), QgsProcessingFeedback()
    context = processing.tools.dataobjects.createContext()
    algorithm.prepareAlgorithm({"points": "tiles", "output": "out", name: given}, context, feedback)
    for export in algorithm._files.exports:
        export(feedback)
    path = next(each.partition("=")[2] for each in algorithm._arguments if each.startswith(f"--{name}="))
    return path if str(WORK) in path else shutil.copy(path, WORK / f"{time.time_ns()}{Path(path).suffix}")


def layers_that_are_not_files():
    PROJECT.clear()
    drawn, both = add(WORK / "drawn.gpkg", "drawn"), WORK / "both.gpkg"
    for name, source in (("a b", drawn), ("trees", add(WORK / "field/trees.csv", "sheet"))):
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.layerName = name
        if both.exists():
            options.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        QgsVectorFileWriter.writeAsVectorFormatV3(source, str(both), PROJECT.transformContext(), options)
    named, filtered, edited, virtual = (add(f"{both}|layername=a b", name) for name in "abcd")
    filtered.setSubsetString("fid <= 2")
    edited.startEditing()
    edited.deleteFeature(1)
    virtual.addExpressionField("'x'", QgsField("owner", drawn.fields().field("kind").type()))
    drawn.selectByIds([1])
    scratch = PROJECT.addMapLayer(drawn.materialize(QgsFeatureRequest()))
    scratch.setName("scratch: ä/1")
    address = f"{(WORK / 'field/plots.csv').as_uri()}?type=csv&xField=lon&yField=lat&crs=EPSG:4326"
    chm = PROJECT.addMapLayer(QgsRasterLayer(str(WORK / "maps/chm.tif"), "chm"))
    chm.setCrs(QgsCoordinateReferenceSystem("EPSG:32635"))
    seen["sent"] = {
        "named": sent_for("stands", named.id()),
        "filtered": sent_for("stands", filtered.id()),
        "edited": sent_for("stands", edited.id()),
        "virtual": sent_for("stands", virtual.id()),
        "selected": sent_for("stands", QgsProcessingFeatureSourceDefinition(drawn.id(), True)),
        "scratch": sent_for("stands", scratch.id()),
        "table": sent_for("trees", add(f"{both}|layername=trees", "table").id()),
        "sheet": sent_for("trees", layer("sheet").id()),
        "points": sent_for("plots", add(address, "points", "delimitedtext").id()),
        "raster": sent_for("mask", chm.id()),
    }
    edited.rollBack()


def without_silvarum():
    from silvarum_qgis import installation

    provider, program = REGISTRY.providerById("silvarum"), installation.chosen_place()
    installation.choose_place(str(WORK))
    provider.refreshAlgorithms()
    seen["without"] = [each.shortHelpString() for each in provider.algorithms()]
    seen["logs"]["set_up"] = fill_in("set_up", program=program)
    seen["found_again"] = len(provider.algorithms())


sys.excepthook = lambda *error: seen["errors"].append(repr(error[1]))
iface.mainWindow().resize(1500, 1000)
try:
    wait(is_idle)
    tutorial()
    seen["untouched"] = untouched_forms()  # with layers open, which a form could pick by itself
    model()
    rerun()
    layers_that_are_not_files()
    without_silvarum()
finally:
    (WORK / "seen.json").write_text(json.dumps(seen, indent=1, default=str))
