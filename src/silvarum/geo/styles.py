"""QGIS styles. QGIS applies `name.qml` when it opens `name.tif`, `name.vrt` or `name.gpkg` beside it."""

from __future__ import annotations

import xml.etree.ElementTree as xml
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from silvarum.geo.ramps import GREENS, Ramp
from silvarum.outputs import STYLE_MARK

_VERSION = "3.22.0"  # QGIS upgrades the styles of earlier versions
_CLASSES = 8
_INK = "29,36,32,255"


def style_raster(raster: Path, ramp: Ramp) -> None:
    """Show band 1 on a ramp. Left alone, QGIS would mix three bands as red, green and blue."""
    root = _document()
    renderer = _add(
        _add(root, "pipe"), "rasterrenderer", type="singlebandpseudocolor", band=1, opacity=1, alphaBand=-1,
        classificationMin=ramp.low, classificationMax=ramp.high,
    )  # fmt: skip
    shader = _add(
        _add(renderer, "rastershader"), "colorrampshader", colorRampType="INTERPOLATED", clip=0,
        minimumValue=ramp.low, maximumValue=ramp.high,
    )  # fmt: skip
    for value, colour in zip(ramp.values(len(ramp.colours)), ramp.colours, strict=True):
        _add(shader, "item", value=value, color=colour, alpha=255, label=f"{value:g}")
    _write(root, raster)


def style_layer(
    layer: Path,
    column: str,
    ramp: Ramp,
    *,
    points: bool,
    label: str | None = None,
    kinds: Mapping[str, str] | None = None,
) -> None:
    """Colour points or polygons by classes of `column`, and name them by the column `label`.

    `kinds` has the colours of the features that are drawn by their column `kind` instead.
    """
    root = _document(labelsEnabled=int(label is not None))
    # A feature in no class would not be drawn: so the last has no end, and blanks have their own.
    renderer = _add(root, "renderer-v2", type="RuleRenderer")
    rules, symbols = _add(renderer, "rules"), _add(renderer, "symbols")
    _add(rules, "rule", filter="FALSE", label=column)  # the legend's heading
    classes = zip(pairwise(ramp.values(_CLASSES + 1)), ramp.palette(_CLASSES).tolist(), strict=True)
    for number, ((low, high), colour) in enumerate(classes):
        is_last = number == _CLASSES - 1
        test = f'"{column}" >= {low:g}' + ("" if is_last else f' AND "{column}" < {high:g}')
        test += "".join(f" AND \"kind\" <> '{kind}'" for kind in kinds or {})
        _add(
            rules,
            "rule",
            symbol=number,
            filter=test,
            label=f"{low:g} or more" if is_last else f"{low:g}–{high:g}",
        )
        _add_symbol(symbols, number, [*colour, 255], points)
    _add(rules, "rule", symbol=_CLASSES, filter="ELSE", label="No value")
    _add_symbol(symbols, _CLASSES, [0, 0, 0, 0], points)
    for number, (kind, code) in enumerate((kinds or {}).items(), _CLASSES + 1):
        _add(rules, "rule", symbol=number, filter=f"\"kind\" = '{kind}'", label=kind.capitalize())
        _add_symbol(symbols, number, [*bytes.fromhex(code[1:]), 255], points)
    if label is not None:
        _add_labels(root, f'"{label}"', points)
    _write(root, layer)


def style_plots(layer: Path, colours: Mapping[str, str]) -> None:
    """Colour plots by their `role`, and name them.

    QGIS gives the style to the GPX file of the same name too, where the role starts the field `desc`.
    """
    root = _document(labelsEnabled=1)
    renderer = _add(root, "renderer-v2", type="RuleRenderer")
    rules, symbols = _add(renderer, "rules"), _add(renderer, "symbols")
    for number, (role, code) in enumerate(colours.items()):
        test = f"{_first_field('role', 'desc')} LIKE '{role}%'"
        _add(rules, "rule", symbol=number, filter=test, label=role.capitalize())
        _add_symbol(symbols, number, [*bytes.fromhex(code[1:]), 255], points=True, size_mm=3)
    _add(rules, "rule", symbol=len(colours), filter="ELSE", label="Other")
    _add_symbol(symbols, len(colours), [160, 160, 160, 255], points=True, size_mm=3)
    _add_labels(root, _first_field("plot_id", "name"), points=True)
    _write(root, layer)


def style_heights(layer: Path, *, points: bool) -> None:
    """Colour a layer by `height_m`. A large one is a folder of files, which share the classes."""
    for file in sorted(layer.glob("*.gpkg")) or [layer]:
        style_layer(file, "height_m", Ramp(GREENS, 0, 40), points=points)


def _first_field(*names: str) -> str:
    """A QGIS expression for the first of these fields that a layer has."""
    fields = (f"attribute($currentfeature, '{name}')" for name in names)
    return f"coalesce({', '.join(fields)})"


def _add_labels(root: xml.Element, expression: str, points: bool) -> None:
    settings = _add(_add(root, "labeling", type="simple"), "settings")
    text = _add(settings, "text-style", fieldName=expression, isExpression=1, fontSize=9, textColor=_INK)
    _add(text, "text-buffer", bufferDraw=1, bufferSize=0.8, bufferColor="255,255,255,255")
    # Around a point, or level inside a polygon, since a bent stand's centroid may lie outside it.
    placement = {"placement": 0, "dist": 2, "distUnits": "MM"} if points else {"placement": 4}
    _add(settings, "placement", priority=5, **placement)
    _add(settings, "rendering", obstacle=0)  # or stands would drive off the labels of every other layer


def _add_symbol(
    symbols: xml.Element, number: int, colour: list[int], points: bool, size_mm: float = 1.6
) -> None:
    kind, drawing = ("marker", "SimpleMarker") if points else ("fill", "SimpleFill")
    is_dark = not points and colour[3] > 0 and sum(colour[:3]) < 300  # ink would not show on it
    outline = "255,255,255,255" if is_dark else _INK
    properties = {"color": ",".join(map(str, colour)), "outline_color": outline, "outline_width": "0.15"}
    properties |= {"name": "circle", "size": str(size_mm)} if points else {"style": "solid"}
    part = _add(_add(symbols, "symbol", name=number, type=kind, alpha=1), "layer", **{"class": drawing})
    options = _add(part, "Option", type="Map")
    for name, value in properties.items():
        _add(options, "Option", type="QString", name=name, value=value)


def _document(**attributes: int) -> xml.Element:
    root = xml.Element("qgis", {name: str(value) for name, value in attributes.items()}, version=_VERSION)
    root.set("styleCategories", "Symbology|Labeling")
    root.append(xml.Comment(STYLE_MARK))
    return root


def _add(parent: xml.Element, tag: str, **attributes: object) -> xml.Element:
    return xml.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def _write(root: xml.Element, styled: Path) -> None:
    xml.indent(root)
    xml.ElementTree(root).write(styled.with_suffix(".qml"), encoding="utf-8")
