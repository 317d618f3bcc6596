"""Reference trees from a user's files, plot by plot, with the points around them."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from silvarum.engine.job import Product
from silvarum.engine.lattice import BLOCK, meeting
from silvarum.engine.store import Arrays
from silvarum.engine.view import View
from silvarum.errors import InputError, listing, require_choice
from silvarum.geo.crs import Frame
from silvarum.geo.grid import within
from silvarum.geo.vectors import in_crs, read_layer
from silvarum.learn.groups import PLOT_COLUMNS, find_plots, groups_of_plots, named_groups
from silvarum.paths import listed
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.run import load_cloud, survey_run
from silvarum.pipeline.survey.separate_plots import map_plots
from silvarum.pipeline.survey.side_by_side import OwnRun
from silvarum.points.cloud import Cloud
from silvarum.points.las import LasFile
from silvarum.points.survey import find_sources, point_sources
from silvarum.tables.positions import read_positions
from silvarum.tables.read import read_table
from silvarum.tables.table import Table
from silvarum.tables.units import LENGTH, first_column, measured
from silvarum.trees import borfit
from silvarum.trees.crowns import Segments
from silvarum.trees.labelled import IdField
from silvarum.trees.scoring import BOX, CrownBoxes, LabelledPoints, Plot, StemMap

if TYPE_CHECKING:
    from silvarum.arguments import CrsSource, PointSource, Renames, TableSource, VectorSource

log = logging.getLogger(__name__)

_RIM_M = 0.5
SURROUNDINGS_M = 15.0
_WIDEST_PLOT_M = 1000.0


@dataclass(frozen=True, eq=False)
class MappedPlot:
    name: str
    group: int
    reference: StemMap | CrownBoxes


@dataclass(frozen=True, kw_only=True)
class References:
    """Which reference trees the user gave.

    Parameters
    ----------
    tree_field
        The points' field that holds each one's reference tree, 0 for none. Each file is one plot.
    stem_map
        A table or layer of stems: x, y, and if known height_m, plot_id and cluster.
    boxes
        A layer of crowns, or a table with xmin, ymin, xmax, ymax, and if known plot_id and cluster.
    scored_area
        Polygons, one a plot, in which every tree was mapped. By default, the hull of each plot's trees.
    rule
        How stems match: within a 3-D distance that grows with height, or to the nearest top within 5 m.
    complete
        With --tree-field: unlabelled points are known not to be trees. Otherwise they are not scored.
    reference_crs
        The CRS of the stems or boxes, if it is not that of the other input.
    column
        Other names for the reference's columns, as OURS=THEIRS.
    """

    tree_field: str | None = None
    stem_map: TableSource | None = None
    boxes: TableSource | None = None
    scored_area: VectorSource | None = None
    rule: Literal["3d", "nearest"] = "3d"
    complete: bool = False
    reference_crs: CrsSource | None = None
    column: Renames | None = None

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.tree_field, self.stem_map, self.boxes)) != 1:
            raise InputError("Give the reference trees with one of --tree-field, --stem-map and --boxes.")
        if self.tree_field is not None and self.scored_area is not None:
            raise InputError("--scored-area goes with --stem-map or --boxes. Labelled points need none.")
        require_choice("--rule", self.rule, ("3d", "nearest"))

    @property
    def files(self) -> list[object]:
        return [self.stem_map, self.boxes, self.scored_area]

    @property
    def matching(self) -> str:
        if self.stem_map is not None:
            return f"stems, by the rule '{self.rule}'"
        return "point IoU over 0.5" if self.boxes is None else "box IoU over 0.4"

    def plots(self, points: PointSource, fields: Sequence[str], options: dict[str, Any]) -> list[Plot]:
        """The plots with their points, which have `height` and `fields`."""
        if self.tree_field is not None:
            return _in_clusters(list(self._labelled_plots(points, self.tree_field, fields, options)))
        with survey_run(points, None, SurveyOptions(**options), needs_crs=False) as run:
            mapped = self.mapped_plots(run.frame)
            boxes = shapely.bounds([plot.reference.area for plot in mapped])
            product = _PointsAround(boxes + SURROUNDINGS_M * np.array([-1, -1, 1, 1]), tuple(fields))
            clouds = product.clouds(run.compute([product])[0].arrays(), run.frame)
        if not clouds:
            raise self.elsewhere()
        if missed := [plot.name for number, plot in enumerate(mapped) if number not in clouds]:
            log.warning("%d plots have no points, and were left out: %s.", len(missed), listing(missed))
        return [
            Plot(plot.name, plot.group, clouds[number], plot.reference)
            for number, plot in enumerate(mapped)
            if number in clouds
        ]

    def elsewhere(self) -> InputError:
        return InputError(
            f"No tree of {self._table.name} lies in the survey. Check x and y, or add --reference-crs."
        )

    def mapped_plots(self, frame: Frame) -> list[MappedPlot]:
        table = self._table
        trees = self._trees(frame)
        plot_column = first_column(table, *PLOT_COLUMNS)
        places = trees[["x", "y"]].to_numpy()
        areas = None if self.scored_area is None else self._areas(frame)
        if areas is not None:
            plot = shapely.STRtree(areas).nearest(shapely.points(places))
        else:
            plot = table.classes(plot_column, blank=False) if plot_column else find_plots(places)
        names = table.classes(plot_column) if plot_column else (plot + 1).astype(str)
        groups = groups_of_plots(named_groups(table), plot, places).codes
        return [
            MappedPlot(names[rows[0]], int(groups[rows[0]]), self._reference(trees.iloc[rows], areas, key))
            for key, rows in trees.groupby(plot).indices.items()
        ]

    @cached_property
    def _table(self) -> Table:
        source, expected = (
            (self.stem_map, ["x", "y", "height_m"]) if self.boxes is None else (self.boxes, BOX)
        )
        table = read_table(source, expected, renames=self.column)
        if not len(table):
            raise InputError(f"{table.name} has no trees.")
        return table

    def _trees(self, frame: Frame) -> pd.DataFrame:
        table = self._table
        if self.boxes is not None and table.geometry is None:
            corners = (table.numbers(name, blank=False) for name in BOX)
            shapes = gpd.GeoSeries(shapely.box(*corners), crs=self.reference_crs)
        else:
            shapes = read_positions(table, self.reference_crs)
        return tree_table(table, _in_metres(shapes, frame))

    def _areas(self, frame: Frame) -> np.ndarray:
        layer = read_layer(self.scored_area)
        if not (shapely.area(layer.geometry.to_numpy()) > 0).all() or layer.empty:
            raise InputError("--scored-area must hold polygons, one a plot. Check the layer.")
        return _in_metres(layer.geometry, frame)

    def _reference(self, trees: pd.DataFrame, areas: np.ndarray | None, plot: Any) -> StemMap | CrownBoxes:
        if areas is not None:
            area = areas[plot]
        else:
            extent = shapely.geometrycollections(shapely.box(*trees[BOX].to_numpy().T))
            area = extent.convex_hull.buffer(_RIM_M)
        if not np.ptp(np.reshape(area.bounds, (2, 2)), axis=0).max() <= _WIDEST_PLOT_M:
            raise InputError(
                f"A plot of {self._table.name} is over {_WIDEST_PLOT_M:g} m wide, which is the limit. "
                "Check its trees' x and y, or split it."
            )
        trees = trees.reset_index(drop=True)
        return StemMap(trees, area, self.rule) if self.boxes is None else CrownBoxes(trees, area)

    def _labelled_plots(
        self, points: PointSource, name: str, fields: Sequence[str], options: dict[str, Any]
    ) -> Iterator[Plot]:
        """Each file is a plot of its own, in any CRS. BorFIT's plots of one site are a group."""

        def plot(run: OwnRun) -> Plot:
            (file,) = run.files
            cloud = load_cloud(file.source, (name, *fields), **vars(run.options))
            labelled = segments_in(cloud, name, str(file))
            if not len(labelled.apex):
                raise InputError(f"{file} has no tree in its field '{name}'. Check --tree-field.")
            return Plot(file.name, borfit.site_of(str(file)), cloud, LabelledPoints(labelled, self.complete))

        with ExitStack() as stack:
            files = [LasFile.open(source) for source in point_sources(points, stack)]
            yield from map_plots(plot, files, SurveyOptions(**options))


def segments_in(cloud: Cloud, name: str, file: str) -> Segments:
    """The trees that one of a cloud's fields numbers."""
    return Segments.from_ids(cloud, IdField.of(name, cloud[name], cloud, file).ids(cloud[name]))


def tree_table(table: Table, shapes: np.ndarray) -> pd.DataFrame:
    """The centre, box and height of each row's shape."""
    trees = pd.DataFrame(shapely.bounds(shapes), columns=BOX)
    height = measured(table, LENGTH, "height")
    return trees.assign(
        x=(trees["xmin"] + trees["xmax"]) / 2,
        y=(trees["ymin"] + trees["ymax"]) / 2,
        height_m=np.nan if height is None else np.where(height.values > 0, height.values, np.nan),
    )


def _in_metres(shapes: gpd.GeoSeries, frame: Frame) -> np.ndarray:
    placed = in_crs(gpd.GeoDataFrame(geometry=shapes), frame.crs).geometry.to_numpy()
    return shapely.transform(placed, lambda points: points * frame.xy_unit)


def _in_clusters(plots: list[Plot]) -> list[Plot]:
    """Files that no site's name groups are grouped by the clusters that they stand in."""
    sites = np.array([plot.group for plot in plots])
    if len(set(sites)) < len(sites):
        return plots
    places = np.array([(plot.cloud.x.mean(), plot.cloud.y.mean()) for plot in plots])
    groups = groups_of_plots(None, sites, places).codes
    return [replace(plot, group=int(group)) for plot, group in zip(plots, groups, strict=True)]


def files_among(points: PointSource) -> list[str]:
    """The point files, without the clouds in memory."""
    files = [each for each in listed(points) if isinstance(each, str | Path)]
    return find_sources(files) if files else []


@dataclass(frozen=True)
class _PointsAround(Product):
    """The engine's product: the points in each plot's box, with the plot's number."""

    boxes: np.ndarray
    extra: tuple[str, ...]
    buffer: ClassVar = 0.0

    @property
    def fields(self) -> tuple[str, ...]:
        return "x", "y", "z", "height", "classification", *self.extra

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """At least one in each block that a box meets."""
        shares = np.linspace(0, 1, int(_WIDEST_PLOT_M / BLOCK) + 2)
        west, south, east, north = self.boxes.T[:, :, None, None]
        x, y = np.broadcast_arrays(west + (east - west) * shares[:, None], south + (north - south) * shares)
        return x.ravel(), y.ravel()

    def __call__(self, cloud: Cloud, view: View) -> Arrays:
        own = cloud.take(slice(np.count_nonzero(view.own["kept"])))
        near = np.flatnonzero(meeting(self.boxes, view.bounds))
        members = [np.flatnonzero(within(self.boxes[plot], own.x, own.y)) for plot in near]
        if not any(map(len, members)):
            return {}
        return {**own.take(np.concatenate(members)).fields, "plot": np.repeat(near, [*map(len, members)])}

    def clouds(self, results: Iterator[Arrays], frame: Frame) -> dict[int, Cloud]:
        parts = [Cloud(arrays, frame) for arrays in results]
        if not parts:
            return {}
        cloud = Cloud.join(parts)
        return {
            plot: cloud.take(rows)
            for plot, rows in pd.Series(cloud["plot"]).groupby(cloud["plot"]).indices.items()
        }
