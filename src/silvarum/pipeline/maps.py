"""The products of `measure`: from options to engine products, and from their results to files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol

import laspy
import numpy as np

from silvarum.canopy.metrics import MetricSet
from silvarum.canopy.models import CANOPY_MODELS, CanopyModel
from silvarum.engine.copies import Copies, copy_names
from silvarum.engine.features import Features
from silvarum.engine.fingerprint import fingerprint
from silvarum.engine.job import Product
from silvarum.engine.mosaic import ResultMosaic
from silvarum.engine.progress import track
from silvarum.engine.run import Stored
from silvarum.engine.store import Arrays
from silvarum.errors import InputError, choose, require_choice
from silvarum.geo.grid import STEPS_PER_METRE, Grid
from silvarum.pipeline.products import Canopy, Density, GridMetrics, StageArray, TerrainModel, Tops
from silvarum.pipeline.survey.run import SurveyRun
from silvarum.pipeline.survey.stages import NO_HEIGHT
from silvarum.pipeline.trees.products import CrownProduct, Segment, canopy_segmenter
from silvarum.run_warnings import joining_run
from silvarum.trees.crowns import Segmenter
from silvarum.trees.segmentation.classic import CanopySegmenter
from silvarum.trees.tops import LocalMaxima

DEFAULT_PRODUCTS = ("dtm", "chm", "metrics", "tops", "density")
PRODUCTS = (*DEFAULT_PRODUCTS, "trees", "hillshade", "slope", "aspect", "normalised")


def product_names(products: Sequence[str] | None) -> list[str]:
    """Products in our spelling."""
    return [name.lower().replace("normalized", "normalised") for name in products or ()]


class Output(Protocol):
    @property
    def product(self) -> Product: ...

    def write(self, stored: Stored, run: SurveyRun, stem: Path) -> Path: ...


@dataclass(frozen=True)
class RasterOutput:
    product: Product
    size: float
    names: Sequence[str]
    units: Sequence[str]

    def write(self, stored: Stored, run: SurveyRun, stem: Path) -> Path:
        tags = {"ground": run.summary["ground"]}
        if rmse := run.summary["terrain_rmse_m"]:
            tags["terrain_rmse_m"] = str(rmse)
        grid = Grid.covering(run.extent(stored), self.size)
        return ResultMosaic(stored, grid, run.frame, self.names, self.units, tags, run.area).write(
            stem, run.resources
        )


@dataclass(frozen=True)
class LayerOutput:
    product: Product
    columns: Mapping[str, type]
    geometry_type: str = "Point"

    def write(self, stored: Stored, run: SurveyRun, stem: Path) -> Path:
        run.extent(stored)
        features = Features(stored, run.frame, self.columns, self.geometry_type, run.area)
        run.summary[stem.name] = features.count
        return run.layers.start(features, stem)


@dataclass(frozen=True)
class NormalisedOutput:
    """Copies whose z is height. The elevation is kept as `Zref`, and a point with no height is withheld."""

    product: ClassVar = StageArray("height")

    def write(self, stored: Stored, run: SurveyRun, stem: Path) -> Path:
        edit = partial(_normalise, run.frame.z_unit)
        copies = Copies({"height": np.int32(NO_HEIGHT)}, edit, {"Zref": np.dtype(float)})
        copies.write(stored, run.outcome.footprints, stem, run.resources)
        return stem


def _normalise(z_unit: float, points: laspy.ScaleAwarePointRecord, labels: Arrays) -> None:
    known = labels["height"] != NO_HEIGHT
    if not points["Zref"].any():  # a copy that is normalised again keeps its elevations
        points["Zref"] = np.asarray(points.z)
    points.offsets = points.offsets * [1, 1, 0]  # a fine scale may not reach 0 from the old offset
    points.withheld = np.asarray(points.withheld) | ~known
    points.z = np.where(known, labels["height"], 0) / (STEPS_PER_METRE * z_unit)


@dataclass(frozen=True)
class Maps:
    """Which products to make, and how. See `measure` for each field."""

    products: Sequence[str] = DEFAULT_PRODUCTS
    resolution: float = 1.0
    cell: float = 20.0
    metrics: MetricSet = field(default_factory=MetricSet.of)
    canopy: str | CanopyModel = "filled"
    tops: LocalMaxima = field(default_factory=LocalMaxima)
    segmenter: Segmenter | None = None  # by default, Dalponte's crowns around the tops

    def __post_init__(self) -> None:
        for product in self.products or [""]:
            require_choice("--products", product, PRODUCTS)
        choose("--canopy", self.canopy, CANOPY_MODELS)
        if not 0.1 <= self.resolution <= 30:
            raise InputError(f"--resolution {self.resolution:g} is not from 0.1 to 30 metres.")
        if not 1 <= self.cell <= 250:
            raise InputError(f"--cell {self.cell:g} is not from 1 to 250 metres.")

    def file_names(self, run: SurveyRun) -> list[str]:
        """The files that `make` will write, unless a product is too large for one."""
        names = []
        for name, output in self._outputs():
            if isinstance(output, NormalisedOutput):
                names += [f"{name}/{copy}" for copy in copy_names(run.survey.files)]
            else:
                names.append(name + (".gpkg" if isinstance(output, LayerOutput) else ".tif"))
        return names

    def without_trees(self) -> Maps:
        """The same maps, but for those of single trees."""
        return replace(self, products=[name for name in self.products if name not in ("tops", "trees")])

    def make(
        self, run: SurveyRun, also: Sequence[Product] = (), into: Path | None = None
    ) -> tuple[dict[str, Path], list[Stored]]:
        """Write the maps `into` a folder, or `run.stage`. Returns their paths, and the results of `also`.

        Layers may still be being written, until `run.layers.wait()`.
        """
        outputs = dict(self._outputs())
        products = [*(output.product for output in outputs.values()), *also]
        if "tops" in outputs and (crowns := next(filter(self._has_the_tops, products), None)):
            outputs["tops"] = LayerOutput(crowns, Tops.columns)
            products = [each for each in products if not isinstance(each, Tops)]
        if run.resources.workers > 1 and any(isinstance(each, LayerOutput) for each in outputs.values()):
            run.layers.prepare()
        with ThreadPoolExecutor(run.resources.workers, initializer=joining_run()) as pool:
            stored = dict(zip(map(id, products), run.compute(products), strict=True))
            self._sign(run)
            writing = {
                name: pool.submit(output.write, stored[id(output.product)], run, (into or run.stage) / name)
                for name, output in outputs.items()
            }
            try:
                with track("Writing", len(writing)) as advance:
                    for written in as_completed(writing.values()):
                        written.result()
                        advance(1)
            finally:  # after a failure or Ctrl-C, start no more
                pool.shutdown(cancel_futures=True)
        return {name: path.result() for name, path in writing.items()}, [stored[id(each)] for each in also]

    def _has_the_tops(self, product: Product) -> bool:
        """Whether it has a crown around each of these maps' tops, which then need not be found twice."""
        segmenter = product.stages[0].segmenter if isinstance(product, CrownProduct) else None
        return isinstance(segmenter, CanopySegmenter) and segmenter.tops == self.tops

    def _sign(self, run: SurveyRun) -> None:
        """An earlier run's product may stay beside these if it has their points and shared settings."""
        shared = {
            **dict.fromkeys(("dtm", "chm", "hillshade", "slope", "aspect"), self.resolution),
            **dict.fromkeys(("metrics", "density"), self.cell),
            **dict.fromkeys(("tops", "trees"), self.tops),
            "normalised": None,
        }
        for product, setting in shared.items():
            run.output.signatures[product] = fingerprint([run.signature, setting])
        run.output.copies |= {f"normalised/{file.name}" for file in run.survey.files}

    def _outputs(self) -> Iterator[tuple[str, Output]]:
        fine, cell, metrics = self.resolution, self.cell, self.metrics
        segmenter = self.segmenter or canopy_segmenter("dalponte", self.tops)
        canopy = choose("--canopy", self.canopy, CANOPY_MODELS)
        outputs: dict[str, Output] = {
            "chm": RasterOutput(Canopy(canopy, fine), fine, ["height_m"], ["m"]),
            "dtm": RasterOutput(TerrainModel(fine), fine, ["elevation_m"], ["m"]),
            "metrics": RasterOutput(GridMetrics(metrics, cell), cell, metrics.names, metrics.units),
            "tops": LayerOutput(Tops(self.tops), Tops.columns),
            "trees": LayerOutput(CrownProduct((Segment(segmenter),)), CrownProduct.columns, "Polygon"),
            "density": RasterOutput(Density(cell), cell, ["pulses_m2", "points_m2"], ["1/m2"] * 2),
            "hillshade": RasterOutput(TerrainModel(fine, "hillshade"), fine, ["hillshade"], ["1"]),
            "slope": RasterOutput(TerrainModel(fine, "slope"), fine, ["slope_deg"], ["degree"]),
            "aspect": RasterOutput(TerrainModel(fine, "aspect"), fine, ["aspect_deg"], ["degree"]),
            "normalised": NormalisedOutput(),
        }
        return ((name, output) for name, output in outputs.items() if name in self.products)
