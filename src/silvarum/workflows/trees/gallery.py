"""`silvarum trees gallery`."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from silvarum.engine.decode import RECORD_BITS
from silvarum.errors import InputError
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.survey.run import Folder, load_cloud
from silvarum.pipeline.trees.clouds import Labelling, TreeCloud
from silvarum.pipeline.trees.copies import TreeCopy, borfit_numbers
from silvarum.pipeline.trees.labels import named_codes
from silvarum.pipeline.trees.table import CODE, CODE_SHARE, FILE
from silvarum.report.gallery import Portrait, gallery_page
from silvarum.run_warnings import keeping_warnings
from silvarum.tables.write import write_csv
from silvarum.trees import borfit
from silvarum.trees.labelled import IdField
from silvarum.trees.rough_heights import rough_heights
from silvarum.trees.species.lists import SpeciesList
from silvarum.trees.strays import stray_points
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.structure import local_points
from silvarum.workflows.options.groups import split_off
from silvarum.workflows.options.survey import survey_command

if TYPE_CHECKING:
    from silvarum.arguments import OutputPath, PointSource, TableSource

log = logging.getLogger(__name__)

TABLE = "gallery.csv"
MOST_POINTS = 20_000_000  # in one cloud
_STRAYS = "stray_points"


@dataclass(frozen=True, eq=False)
class Gallery:
    """The `trees` that were looked at, a row for each, and the HTML `pages` of their pictures."""

    trees: pd.DataFrame
    pages: list[Path]
    summary: dict[str, Any]
    folder: Folder


@survey_command(
    *(
        name
        for name in SurveyOptions.__annotations__
        if name not in ("crs", "to_crs", "z_unit", "workers", "memory")
    ),
    groups=[Labelling],
)
def trees_gallery(
    points: PointSource,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    region: TableSource | None = None,
    gap: float | None = None,
    shapes: int = 2,
    most: int = 400,
    copies: bool = True,
    **options: Any,
) -> Gallery:
    """Draw each tree from two sides, and flag stray points. Writes a page for each plot, and gallery.csv.

    Parameters
    ----------
    points
        LAS or LAZ files, folders and globs whose points have a tree id.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    region
        A species list that names the codes in a `Species` field: northwest-america, yakutia, or a table.
    gap
        Small clumps over this many metres from their tree are stray, unless beneath its crown. By default 1,
        or more in sparse clouds.
    shapes
        How many trees of each plot to draw with their alpha shape and crown triangle.
    most
        The most trees to draw on one page; those with stray points come first. The table has them all.
    copies
        Write copies to correct in CloudCompare, with the fields Tree (from 3) and Stray.
    """
    labelling = split_off(Labelling, options)
    if (gap is not None and not 0 < gap <= 5) or shapes < 0 or most < 1:
        raise InputError("--gap must be from 0 to 5 metres, --shapes 0 or more, and --most 1 or more.")
    species = None if region is None else SpeciesList.read(region)
    folder = Folder(output)
    settings = SurveyOptions(normalised=True, examine=False, **options)  # pictures need no ground
    with labelling.open(points, settings, output) as clouds:
        for cloud in clouds.clouds:
            _check(cloud)
        outputs = folder.outputs("trees gallery", overwrite, [*clouds.given, region])
        page_names = [_page_name(cloud) for cloud in clouds.clouds]
        copy_names = [name for cloud in clouds.clouds for name in cloud.names]
        outputs.copies.update(page_names, copy_names)
        outputs.reserve([TABLE, *page_names, *(copy_names if copies else [])])
        with outputs.staged() as stage:
            drawing = _Drawing(stage, species, gap, shapes, most, copies)
            trees = pd.concat(clouds.map(drawing.of, "Drawing trees"), ignore_index=True)
            if trees.empty:
                raise InputError(f"There is no tree in the field '{clouds.field}'. Check --tree-field.")
            write_csv(trees, stage / TABLE)
    counts = {"trees": len(trees), "with_stray_points": int((trees[_STRAYS] > 0).sum())}
    pages = [folder.path / name for name in page_names]
    summary = clouds.summary | {"heights_from": None, **counts, "pages": len(pages)}
    return Gallery(trees, pages, summary, folder)


def _check(cloud: TreeCloud) -> None:
    if cloud.count > MOST_POINTS:
        raise InputError(
            f"A gallery takes up to {MOST_POINTS:,} points in a cloud, but that of {cloud.names[0]} has "
            f"{cloud.count:,}. Cut plots from it with `silvarum trees sample`."
        )


def _page_name(cloud: TreeCloud) -> str:
    return f"{cloud.names[0]}.html" if len(cloud.names) == 1 else "survey.html"


@dataclass(frozen=True)
class _Drawing:
    folder: Path
    species: SpeciesList | None
    gap: float | None
    shapes: int
    most: int
    copies: bool

    @keeping_warnings()  # a page has those of the whole run and of its own cloud
    def of(self, cloud: TreeCloud) -> pd.DataFrame:
        """Write one cloud's page and copies, and return its rows of the table."""
        fields = [cloud.field.name, *filter(cloud.has, [borfit.SPECIES])]
        points = load_cloud(cloud.sources, fields, **vars(replace(cloud.options, denoise=False)))
        trees = TreePoints.of(points, cloud.field.ids(points[cloud.field.name]))
        places = local_points(trees)
        strays = [stray_points(each, self.gap) for each in places]
        table = self._table(cloud, trees).assign(**{_STRAYS: [int(each.sum()) for each in strays]})
        heights = rough_heights(trees.cloud.take(trees.apex), points)
        portraits = [*map(Portrait, _titles(table, heights), places, strays)]
        if len(portraits) > self.most:
            log.info(
                "%s: drawing %d of %d trees. --most changes that.", cloud.names[0], self.most, len(portraits)
            )
        path = self.folder / _page_name(cloud)
        path.parent.mkdir(parents=True, exist_ok=True)
        gallery_page(path.stem, portraits, self.shapes, self.most).write(path)
        if self.copies:
            flagged = trees.cloud["record"][np.concatenate([np.empty(0, bool), *strays])]
            numbers = pd.DataFrame({borfit.TREE: table[borfit.TREE].to_numpy()}, trees.ids)
            for number, (file, name) in enumerate(zip(cloud.files, cloud.names, strict=True)):
                is_stray = partial(np.isin, test_elements=flagged - (number << RECORD_BITS))
                TreeCopy(file, self.folder / name, cloud.field, numbers, {"Stray": is_stray}).write()
        return table

    def _table(self, cloud: TreeCloud, trees: TreePoints) -> pd.DataFrame:
        apex, numbers = trees.cloud.take(trees.apex), borfit_numbers(trees.ids)
        renamed = cloud.field.name.casefold() == borfit.TREE.casefold()
        table = pd.DataFrame(
            {FILE: np.array(cloud.names, object)[apex["record"] >> RECORD_BITS], borfit.TREE: numbers}
        )
        table["source_id" if renamed else cloud.field.name] = trees.ids
        table["species"] = ""
        if cloud.has(borfit.SPECIES) and len(trees):
            table[CODE], table[CODE_SHARE] = trees.commonest(
                IdField(borfit.SPECIES).ids(trees.cloud[borfit.SPECIES])
            )
            if self.species:
                table["species"] = named_codes(table, self.species)
        unit, length = cloud.frame.xy_unit, apex.z - trees.cloud.z[trees.starts]
        return table.assign(x=apex.x / unit, y=apex.y / unit, length_m=length.round(3), n_points=trees.counts)


def _titles(table: pd.DataFrame, heights: np.ndarray) -> list[str]:
    """A crown's points may start far above the ground, so their span is not the tree's height."""
    titles = []
    for number, species, span, height in zip(
        table[borfit.TREE], table["species"], table["length_m"], heights, strict=True
    ):
        tall = "" if np.isnan(height) else f", {height:.0f} m tall"
        titles.append(f"Tree {number}{', ' + species if species else ''}{tall}\nPoints span {span:.1f} m")
    return titles
