"""A form's fields as Processing parameters, and the values that a user gave them."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any, Mapping

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingParameterString,
    QgsProperty,
)
from qgis.PyQt.QtCore import QVariant

from .fields import NOT_SET, FormField, in_form_words
from .sources import SourceFiles

_TYPES = QgsProcessing.SourceType
_SEVERAL = {"files": _TYPES.TypeFile, "rasters": _TYPES.TypeRaster, "layers": _TYPES.TypeMapLayer}
_FEATURES = {"table": _TYPES.TypeVector, "vector": _TYPES.TypeVectorAnyGeometry}


def parameter_for(field: FormField, command: Mapping[str, Any]) -> QgsProcessingParameterDefinition:
    parameter = _parameter(field)
    help_line = in_form_words(field.option["help"], command)
    parameter.setHelp(html.escape(help_line + (" Here, write one on each line." * (field.kind == "pairs"))))
    return under_advanced(parameter) if field.option["advanced"] else parameter


def under_advanced(parameter: QgsProcessingParameterDefinition) -> QgsProcessingParameterDefinition:
    parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    return parameter


def _parameter(field: FormField) -> QgsProcessingParameterDefinition:
    kind, default, optional = field.kind, field.option["default"], not field.is_required
    named = (field.name, field.label)
    if kind == "switch":
        return QgsProcessingParameterBoolean(*named, default)
    if kind in ("integer", "number"):
        types = QgsProcessingParameterNumber.Type
        number_type = types.Integer if kind == "integer" else types.Double
        number = QgsProcessingParameterNumber(*named, number_type, default, optional and default is None)
        if kind == "number":
            number.setMetadata({"widget_wrapper": {"decimals": 4}})
        return number
    if kind == "choice":
        choices = ([NOT_SET] if default is None else []) + field.option["choices"]
        return QgsProcessingParameterEnum(*named, choices, False, default or NOT_SET, usesStaticStrings=True)
    if kind == "choices":
        return QgsProcessingParameterEnum(*named, field.option["choices"], True, None, True, True)
    if kind == "crs":
        return QgsProcessingParameterCrs(*named, optional=optional)
    if kind == "output":
        return _destination(field)
    if kind in ("file", "folder"):
        behaviours = QgsProcessingParameterFile.Behavior
        behaviour = behaviours.File if kind == "file" else behaviours.Folder
        return QgsProcessingParameterFile(*named, behaviour, optional=optional)
    if kind in _SEVERAL:
        return QgsProcessingParameterMultipleLayers(*named, _SEVERAL[kind], optional=optional)
    if kind in _FEATURES:
        return QgsProcessingParameterFeatureSource(*named, [_FEATURES[kind]], optional=optional)
    if kind == "raster":
        return QgsProcessingParameterRasterLayer(*named, optional=optional)
    if kind == "layer":
        return QgsProcessingParameterMapLayer(*named, optional=optional)
    text = None if default is None else str(default)
    return QgsProcessingParameterString(*named, text, kind == "pairs", optional)


def _destination(field: FormField) -> QgsProcessingParameterDefinition:
    wanted = {"optional": not field.is_required, "createByDefault": field.is_required}
    if not field.option["types"]:
        return QgsProcessingParameterFolderDestination(field.name, field.label, **wanted)
    filters = ";;".join(f"{each.upper()} files (*.{each})" for each in field.option["types"])
    return QgsProcessingParameterFileDestination(field.name, field.label, filters, **wanted)


def value_of(
    field: FormField,
    parameter: QgsProcessingParameterDefinition,
    given: Any,
    context: QgsProcessingContext,
    files: SourceFiles,
) -> Any:
    """What the user gave, as `arguments_of` takes it. None is a field that was left alone."""
    if isinstance(given, QgsProperty):
        given = given.value(context.expressionContext())[0]
    if given is None or (isinstance(given, QVariant) and given.isNull()) or given == "":
        return None
    if field.kind == "switch":
        return QgsProcessingParameters.parameterAsBoolean(parameter, given, context)
    if field.kind == "integer":
        return QgsProcessingParameters.parameterAsInt(parameter, given, context)
    if field.kind == "number":
        return QgsProcessingParameters.parameterAsDouble(parameter, given, context)
    if field.kind == "choices":
        return given if isinstance(given, list) else [given]
    if field.kind == "crs":
        return _crs_text(parameter, given, context)
    if field.kind == "output":
        return [
            str(Path(QgsProcessingParameters.parameterAsFileOutput(parameter, given, context)).absolute())
        ]
    if field.option["kind"] == "input" and field.kind != "choice":
        return [files.path_of(each) for each in (given if isinstance(given, list) else [given])]
    return str(given)


def _crs_text(parameter: QgsProcessingParameterDefinition, given: Any, context: QgsProcessingContext) -> str:
    crs = QgsProcessingParameters.parameterAsCrs(parameter, given, context)
    if not crs.isValid():
        return given if isinstance(given, str) else ""  # such as `local`
    if crs.authid().startswith("EPSG:"):
        return crs.authid()
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)
