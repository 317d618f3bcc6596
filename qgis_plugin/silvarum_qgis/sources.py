"""Layers as files that Silvarum can read. What the user sees in QGIS is what Silvarum gets."""

from __future__ import annotations

import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Mapping

from qgis.core import (
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsWkbTypes,
)

from .program import RunError

_LAYER_URIS = ("/vsi", "delimitedtext://", "postgres://", "dbname=", "service=")


@dataclass
class SourceFiles:
    """Names a file for each input. Those that must be made first wait in `exports`, for the run's thread."""

    description: Mapping[str, Any]
    context: QgsProcessingContext
    exports: list[Callable[[QgsProcessingFeedback], None]] = field(default_factory=list)

    def path_of(self, given: Any) -> str:
        """`given` is a layer, its id or name, a choice of its features, or a path, glob or URL."""
        if isinstance(given, QgsProcessingFeatureSourceDefinition):
            source = given.source.value(self.context.expressionContext())[0]
            is_limited = given.featureLimit != -1 or getattr(given, "filterExpression", "")
            if not (given.selectedFeaturesOnly or is_limited):
                return self.path_of(source)
            if (layer := QgsProcessingUtils.mapLayerFromString(source, self.context)) is None:
                raise RunError(f"QGIS cannot open {source}.")
            return self._export(layer, given)
        layer = given if isinstance(given, QgsMapLayer) else self._layer(str(given))
        if layer is None:
            return given if "://" in str(given) else str(Path(given).expanduser().absolute())
        if not layer.isValid():
            raise RunError(f"The layer {layer.name()} cannot be opened. Repair its data source.")
        if isinstance(layer, QgsVectorLayer):
            return self._own_file(layer) or self._export(layer, layer)
        return self._raster(layer) if isinstance(layer, QgsRasterLayer) else file_of(layer)

    def _layer(self, text: str) -> QgsMapLayer | None:
        """A plain path stays a path: Silvarum reads untidy tables better than QGIS does."""
        if "|" in text or text.startswith(_LAYER_URIS):
            return QgsProcessingUtils.mapLayerFromString(text, self.context)
        return (
            None
            if os.path.lexists(text)
            else QgsProcessingUtils.mapLayerFromString(text, self.context, False)
        )

    def _own_file(self, layer: QgsVectorLayer) -> str | None:
        """The layer's file, if Silvarum would find the same there as QGIS shows."""
        provider, path = layer.dataProvider(), Path(file_of(layer))
        is_altered = (
            layer.subsetString()
            or layer.isModified()
            or layer.crs() != provider.crs()
            or layer.fields().names() != provider.fields().names()  # joined or virtual fields
            or "|geometrytype=" in layer.source()
        )
        if is_altered or layer.providerType() not in ("ogr", "delimitedtext") or not path.exists():
            return None
        # Only QGIS knows which columns and CRS the user chose for a table's points.
        types = self.description["vector_types" if layer.isSpatial() else "table_types"]
        if path.suffix.lower() not in types:
            return None
        parts = _parts(layer)
        if parts.get("layerId") and not parts.get("layerName"):
            return None
        is_named = parts.get("layerName") and path.suffix.lower() not in (".csv", ".tsv", ".txt")
        return f"{path}:{parts['layerName']}" if is_named else str(path)

    def _export(self, layer: QgsVectorLayer, chosen: Any) -> str:
        source = QgsProcessingUtils.variantToSource(chosen, self.context)
        if source is None or source.featureCount() == 0:
            raise RunError(f"The layer {layer.name()} has no features, or none is selected.")
        path = _temporary(layer, ".gpkg" if layer.isSpatial() else ".csv")
        name, transforms = layer.name(), self.context.transformContext()

        def export(feedback: QgsProcessingFeedback) -> None:
            count = _write_features(source, path, transforms, feedback)
            feedback.pushInfo(f"Using {count:,} features of {name}, as QGIS shows them.")

        self.exports.append(export)
        return str(path)

    def _raster(self, layer: QgsRasterLayer) -> str:
        if layer.providerType() != "gdal":
            raise RunError(
                f"The layer {layer.name()} is no file. Save it with Export > Save As, and use that."
            )
        if Path(layer.source()).is_file() and layer.crs() == layer.dataProvider().crs():
            return layer.source()
        from osgeo import gdal

        path = _temporary(layer, ".vrt")
        gdal.Translate(str(path), layer.source(), format="VRT", outputSRS=layer.crs().toWkt() or None)
        return str(path)


def _parts(layer: QgsMapLayer) -> dict[str, Any]:
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())


def file_of(layer: QgsMapLayer) -> str:
    parts = _parts(layer)
    return layer.source() if parts.get("vsiPrefix") else parts.get("path") or layer.source()


def _temporary(layer: QgsMapLayer, suffix: str) -> Path:
    """It has the layer's name, since messages name the file."""
    name = re.sub(r"[^\w-]+", "_", layer.name())[:60] or "layer"
    return Path(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()), name + suffix)


def _write_features(
    source: QgsProcessingFeatureSource, path: Path, transforms: Any, feedback: QgsProcessingFeedback
) -> int:
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "CSV" if source.wkbType() == QgsWkbTypes.Type.NoGeometry else "GPKG"
    options.fileEncoding = "UTF-8"
    if options.driverName == "GPKG":
        options.layerOptions = ["FID=silvarum_fid"]  # the layer's own `fid` may repeat
    writer = QgsVectorFileWriter.create(
        str(path), source.fields(), source.wkbType(), source.sourceCrs(), transforms, options
    )
    # Processing may be set to drop invalid shapes in silence. Silvarum mends them.
    every = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    count = 0
    for feature in source.getFeatures(QgsFeatureRequest(), every):
        if feedback.isCanceled():
            break
        if not writer.addFeature(feature):
            raise RunError(f"Cannot copy the layer to {path}: {writer.errorMessage()}")
        count += 1
    del writer  # closes the file
    return count
