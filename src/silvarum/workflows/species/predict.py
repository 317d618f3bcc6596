"""`silvarum species predict`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from silvarum.errors import InputError, listing, require_choice
from silvarum.geo.rasters import paths_of
from silvarum.outputs import OutputFolder
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.trees.clouds import Labelling, TreeClouds
from silvarum.pipeline.trees.copies import TreeCopy, borfit_numbers
from silvarum.pipeline.trees.table import CLOUD, FILE, ID, Description, for_users, open_rasters
from silvarum.points.copies import RECORDS_AT_ONCE
from silvarum.tables.write import write_csv
from silvarum.trees import borfit
from silvarum.trees.species.lists import UNKNOWN, SpeciesList
from silvarum.trees.species.model import Rules, SpeciesModel
from silvarum.trees.variables.colour import SPECTRAL
from silvarum.trees.variables.structure import STRUCTURAL
from silvarum.workflows.options.groups import split_off
from silvarum.workflows.options.labelled import labelled_command
from silvarum.workflows.species.surroundings import Surroundings

if TYPE_CHECKING:
    from silvarum.arguments import (
        ModelSource,
        OutputPath,
        PointSource,
        RasterSource,
        RasterSources,
        TableSource,
    )

log = logging.getLogger(__name__)

TABLE, CODES, REPORT = "species.csv", "species_codes.csv", "report.html"
UNLIKE = "unlike_training"
_TREES_A_FOREST = 200
_SIZES = ("height_m", "crown_diameter_m", "n_points")
_META = ("X", "Y", "n_points", "Zmax", "Z_mean", "Z_widest_distance", *STRUCTURAL, *SPECTRAL)


@dataclass(frozen=True, eq=False)
class PredictedSpecies:
    """`trees` has a row for each tree, with its species and its probability from 0 to 1."""

    trees: pd.DataFrame
    codes: pd.DataFrame  # what the copies' `Species` field means
    summary: dict[str, Any]


@labelled_command
def species_predict(
    model: ModelSource,
    points: PointSource,
    *,
    output: OutputPath | None = None,
    overwrite: bool = False,
    region: TableSource | None = None,
    threshold: float = Rules.threshold,
    balance: float = Rules.balance,
    name_unlike: bool = False,
    orthophoto: RasterSources | None = None,
    copies: Literal["same", "borfit", "none"] = "same",
    report: bool = False,
    above: float = 0.8,
    against: RasterSources | None = None,
    dem: RasterSource | None = None,
    **options: Any,
) -> PredictedSpecies:
    """Give each tree a species, a genus and their probabilities. Writes species.csv and labelled copies.

    Parameters
    ----------
    model
        A model from `species fit`.
    points
        LAS or LAZ files, folders and globs whose points have a tree id.
    output
        The folder to write to.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    region
        The species that grow here, their codes and reassignment rules: northwest-america, canada, alaska,
        yakutia, or a table.
    threshold
        The probability under which a tree's species or genus is `unknown`.
    balance
        From 0, the likeliest species, to 1, which finds rare species as readily as common ones.
    name_unlike
        Give a species even to trees that are unlike any in training. They stay flagged.
    orthophoto
        RGB rasters or globs to take colour from, in place of the points' own.
    copies
        `same` keeps each file's name and adds Species and Probability. `borfit` writes *_predicted.laz, with
        Tree too, and a table beside each.
    report
        Also write report.html, with the figures of the BorFIT paper.
    above
        The report's abundance, map and comparisons use the trees with a probability above this.
    against
        Rasters, such as temperature, to compare the species with in the report and the table.
    dem
        A terrain raster, to show the sites by elevation, slope and aspect in the report.
    """
    labelling = split_off(Labelling, options)
    require_choice("--copies", copies, ("same", "borfit", "none"))
    if not 0 <= above < 1:
        raise InputError(f"--above must be a probability from 0 to under 1, not {above}.")
    classifier = SpeciesModel.load(model)
    rules = Rules(None if region is None else SpeciesList.read(region), threshold, balance)
    codes = rules.region or classifier.species_list
    around = Surroundings(open_rasters(against), open_rasters(dem))
    report = output is not None and (report or bool(around.rasters or around.dems))
    for_tables = _META if report or copies == "borfit" else ()
    description = Description((*classifier.needed_variables, *_SIZES, *for_tables), open_rasters(orthophoto))
    with labelling.open(points, SurveyOptions(**options), output) as clouds:
        rasters = paths_of(description.photos + around.rasters + around.dems)
        inputs = [*clouds.given, model, region, options.get("dtm"), *rasters]
        folder = None if output is None else OutputFolder(output, "species predict", overwrite, inputs)
        if folder is not None:
            _reserve(folder, clouds, copies, report)
        trees = description.table(clouds)
        classifier.warn_of_density(trees)
        answers = classifier.predict(_comparable(trees, classifier, clouds), rules)
        answers.insert(5, UNLIKE, _unlike(trees, classifier, clouds))
        if not name_unlike:
            answers.loc[answers[UNLIKE], ["species", "genus"]] = UNKNOWN
        sampled = around.values(trees, clouds)
        table = for_users(trees, clouds, _SIZES)
        table = pd.concat(
            [table.iloc[:, :2], answers.iloc[:, :4], table.iloc[:, 2:], sampled, answers.iloc[:, 4:]], axis=1
        )
        trees = pd.concat([trees, answers[["species", "probability"]]], axis=1)
        summary = _summary(answers, classifier)  # it warns, and so comes before the page
        if folder is not None:
            with folder.staged() as stage:
                write_csv(table.round(dict.fromkeys(table.columns.drop(["x", "y"]), 4)), stage / TABLE)
                write_csv(codes.table, stage / CODES)
                if copies != "none":
                    jobs = list(_copies(trees, clouds, codes, stage, as_borfit=copies == "borfit"))
                    bytes_each = RECORDS_AT_ONCE * 200
                    list(
                        clouds.resources.map(
                            TreeCopy.write, jobs, label="Writing copies", bytes_each=bytes_each
                        )
                    )
                if report:
                    around.page(trees, sampled, clouds, above).write(stage / REPORT)
    return PredictedSpecies(table, codes.table, clouds.summary | summary)


def _copy_name(name: str, as_borfit: bool) -> str:
    return borfit.predicted_name(name) if as_borfit else name


def _meta_of(copy: Path) -> Path:
    return copy.with_name(f"{copy.stem}_meta.csv")


def _reserve(folder: OutputFolder, clouds: TreeClouds, copies: str, report: bool) -> None:
    """Refuse, before any work, outputs that would replace other files or each other."""
    same = [name for cloud in clouds.clouds for name in cloud.names]
    renamed = [borfit.predicted_name(name) for name in same]
    metas = [_meta_of(Path(name)).as_posix() for name in renamed]
    names = {"same": same, "borfit": renamed + metas, "none": []}[copies]
    if (twice := pd.Series(names, dtype=str).str.casefold().duplicated()).any():
        raise InputError(f"Two copies would be named {names[twice.argmax()]}. Give only one of their files.")
    folder.copies.update(same, renamed, metas)
    folder.reserve([TABLE, CODES, *names, *([REPORT] if report else [])])


def _comparable(trees: pd.DataFrame, model: SpeciesModel, clouds: TreeClouds) -> pd.DataFrame:
    """Blank the intensities of clouds that were scanned or scaled otherwise than the training trees."""
    odd = [number for number, rows in trees.groupby(CLOUD) if not model.knows_intensity(rows)]
    if not odd or not any("intensity" in tier.needs for tier in model.tiers):
        return trees
    log.warning(
        "The intensities of %s are on another scale than the model's %.0f to %.0f, and are not used.",
        *(listing((clouds.clouds[number].names[0] for number in odd), 3), *model.intensity_range),
    )
    return trees.assign(intensity_mean=trees["intensity_mean"].mask(trees[CLOUD].isin(odd)))


def _unlike(trees: pd.DataFrame, model: SpeciesModel, clouds: TreeClouds) -> np.ndarray:
    """A large cloud is judged as a forest by itself, and the small ones together."""
    is_large = trees.groupby(CLOUD)[CLOUD].transform("size") >= _TREES_A_FOREST
    unlike = np.zeros(len(trees), bool)
    for rows in trees.groupby(trees[CLOUD].where(is_large, -1)).indices.values():
        unlike[rows] = model.unlike(trees.iloc[rows])
    foreign = pd.Series(unlike, trees.index).groupby(trees[CLOUD]).mean().loc[lambda share: share > 0.5]
    if len(foreign):
        log.warning(
            "The trees of %s are unlike those that the model learned from: another forest, or another kind "
            "of scan. Fit a model to labelled trees from there; --name-unlike gives a species anyway.",
            listing((clouds.clouds[number].names[0] for number in foreign.index), 3),
        )
    return unlike


def _copies(
    trees: pd.DataFrame, clouds: TreeClouds, codes: SpeciesList, folder: Path, as_borfit: bool
) -> Iterator[TreeCopy]:
    """The copies to write. BorFIT's tables are written here, beside them."""
    code = trees["species"].map({taxon.species: taxon.code for taxon in codes.taxa}).fillna(0)
    fields = {
        borfit.SPECIES: code.astype(np.uint8),
        borfit.PROBABILITY: trees["probability"].where(code > 0, 0).astype(np.float32),
    }
    labelled = pd.DataFrame(fields).set_index(trees[ID])
    rows_of = trees.groupby(CLOUD).indices
    for number, cloud in enumerate(clouds.clouds):
        rows = rows_of.get(number, [])
        values, own = labelled.iloc[rows], trees.iloc[rows]
        if as_borfit:
            values.insert(0, borfit.TREE, borfit_numbers(values.index.to_numpy()))
        for file, name in zip(cloud.files, cloud.names, strict=True):
            copy = TreeCopy(file, folder / _copy_name(name, as_borfit), cloud.field, values)
            if as_borfit:
                here = (own[FILE] == name).to_numpy()
                _write_meta(values[here], own[here], cloud.frame.xy_unit, copy.path)
            yield copy


def _write_meta(values: pd.DataFrame, trees: pd.DataFrame, xy_unit: float, copy: Path) -> None:
    variables = trees.assign(X=trees["x"] / xy_unit, Y=trees["y"] / xy_unit).set_index(ID)[list(_META)]
    table = pd.concat([values.astype({borfit.PROBABILITY: float}), variables], axis=1).round(5)
    table[borfit.SPECIES] = table[borfit.SPECIES].clip(borfit.UNCLASSIFIED)
    copy.parent.mkdir(parents=True, exist_ok=True)
    write_csv(table.assign(source_id=table.index), _meta_of(copy), decimal=",")


def _summary(answers: pd.DataFrame, model: SpeciesModel) -> dict[str, Any]:
    used = answers["variables"].value_counts()
    if "" in used:
        log.warning("%d trees are under the paper's 50 points or 1 m, and have no species.", used[""])
    if len(lesser := used.drop(["", model.tiers[0].name], errors="ignore")):
        log.info(
            "%d trees lack some fields, so a model with fewer variables was used for them.", lesser.sum()
        )
    return {
        "trees": len(answers),
        "species": answers["species"].value_counts().drop(UNKNOWN, errors="ignore").to_dict(),
        "unknown": int((answers["species"] == UNKNOWN).sum()),
        UNLIKE: int(answers[UNLIKE].sum()),
        "mean_probability": answers["probability"].mean(),
        "variables": used.drop("", errors="ignore").to_dict(),
    }
