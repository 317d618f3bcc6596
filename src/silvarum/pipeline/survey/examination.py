"""The examination of a survey: what its files claim, tested against its points once, before the run.

A few runs of records raise doubts cheaply. But a run may be a thin strip, one flight line, or one class of a
sorted file, so a doubt is settled on all the points of a place, from every file that has any there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import compress, islice

import numpy as np

from silvarum.canopy.proportions import Proportions, why_z_is_metres
from silvarum.errors import listing
from silvarum.geo.grid import Bounds, common
from silvarum.pipeline.survey.flights import ONE_FLIGHT, FlightChoice, show_different_forests
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.points.class_looks import classes_in, judge_roles
from silvarum.points.classes import IS_STRUCTURE, ClassRoles
from silvarum.points.cloud import GROUND, WATER, Cloud
from silvarum.points.frames import SurveyProblem
from silvarum.points.gps_time import FLOWN
from silvarum.points.las import LasFile
from silvarum.points.sample import runs_to_sample, sample_place, sample_survey, side_by_side
from silvarum.points.stacks import cell_counts
from silvarum.points.survey import Survey
from silvarum.terrain.heights import holds_heights
from silvarum.terrain.sightings import is_ground_aloft, is_ground_labelled_in_part, why_ground_is_unseen

SPARSE = (
    0.5  # pulses per m². Under this, a crown 4 m wide gets six pulses, and false tops outnumber true ones
)
_MOST_PLACES = 2  # that are read to settle each doubt
_WIDEST_PLOT = 80.0  # metres
_DENSITY_CELL, _FEWEST_CELLS = 10.0, 16
_OVERRULE = "If the points are right as they are, add --no-examine."


@dataclass(frozen=True)
class Examination:
    """What the points show about a survey that can be run."""

    roles: ClassRoles
    normalised: bool  # z is height above ground
    has_ground: bool  # some file has a ground class
    flights: FlightChoice | None  # None where every point counts, whenever it was flown
    years: tuple[int, ...]  # in which the survey is known to have been flown
    sampled_classes: frozenset[int]
    sparse_pulses_m2: float | None  # the density, if it is too low to show single trees
    has_narrow_gaps: bool  # in the ground class of plots, which are too small for gaps of the usual width

    @classmethod
    def of(cls, survey: Survey, options: SurveyOptions, within: Bounds | None = None) -> Examination:
        """Raises `SurveyProblem` for what only the user can settle. `within` is in the CRS's units."""
        everywhere = sample_survey(survey, runs_to_sample(survey))
        roles = judge_roles(ClassRoles.of(options.classes), everywhere.values())
        sampled = classes_in(everywhere.values())
        everywhere = {file: roles.apply(sample) for file, sample in everywhere.items()}
        uses_labels = not options.reclassify and options.dtm is None
        normalised = options.normalised or (uses_labels and _is_normalised(everywhere))
        days = _days_flown(survey, everywhere)
        years = tuple(
            np.unique(days.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970).tolist()
        )
        flights = _flight_choice(options, days, years)
        sparse = None
        has_narrow_gaps = False
        if options.examine:
            samples = everywhere
            if within is not None:
                near = sample_survey(survey, runs_to_sample(survey), within)
                samples = {file: roles.apply(sample) for file, sample in near.items()}
            doubts = _Doubts(survey, options, roles, flights, samples)
            doubts.require_metres()
            doubts.require_ground()
            doubts.require_one_forest()
            sparse = doubts.sparse_density()
            has_narrow_gaps = uses_labels and not normalised and doubts.is_a_plot_labelled_in_part()
        has_ground = uses_labels and any(_has_ground(sample) for sample in everywhere.values())
        return cls(
            roles=roles,
            normalised=normalised,
            has_ground=has_ground,
            flights=flights,
            years=years,
            sampled_classes=sampled,
            sparse_pulses_m2=sparse,
            has_narrow_gaps=has_narrow_gaps,
        )

    @property
    def too_sparse(self) -> SurveyProblem | None:
        """Why the scan cannot show single trees, if it cannot."""
        if self.sparse_pulses_m2 is None:
            return None
        return SurveyProblem(
            f"The scan has {self.sparse_pulses_m2:.2g} pulses per m², and single trees need {SPARSE:g}",
            "Metrics and area models still hold. To look for trees all the same, add --no-examine.",
        )


def require_metres(survey: Survey, options: SurveyOptions) -> None:
    """Only the part of the examination that looks at units."""
    if options.examine:
        roles = ClassRoles.of(options.classes)
        samples = sample_survey(survey, runs_to_sample(survey))
        samples = {file: roles.apply(sample) for file, sample in samples.items()}
        _Doubts(survey, options, roles, None, samples).require_metres()


class _Doubts:
    """The tests of a survey's samples. Those that `require` something raise `SurveyProblem` without it."""

    def __init__(
        self,
        survey: Survey,
        options: SurveyOptions,
        roles: ClassRoles,
        flights: FlightChoice | None,
        samples: dict[LasFile, Cloud],
    ) -> None:
        self._survey, self._options, self._roles, self._flights = survey, options, roles, flights
        natural = {file: _natural(sample) for file, sample in samples.items()}
        self._samples = {file: sample for file, sample in natural.items() if len(sample)}
        self._place = cache(self._read_place)

    def require_metres(self) -> None:
        options, frame = self._options, self._survey.frame
        is_unstated = frame.crs is None and options.crs is None and frame.xy_unit == 1
        if options.z_unit is not None and not (is_unstated and frame.z_unit == 1):
            return

        def verdict_on_feet(cloud: Cloud) -> tuple[str, str] | None:
            if why := why_z_is_metres(cloud):
                return (
                    f"seems to have z in metres, though its CRS gives feet: {why}",
                    "Add --z-unit m; or --z-unit ft (or us-ft), if z is in feet.",
                )
            return None

        def verdict(cloud: Cloud) -> tuple[str, str] | None:
            proportions = Proportions.of(cloud, xy_is_known=not is_unstated)
            if options.z_unit is None and (why := proportions.why_z_is_feet()):
                return (
                    f"seems to have z in feet, though x and y are in metres: {why}",
                    "Add --z-unit ft (or us-ft); or --z-unit m, if z is in metres.",
                )
            if is_unstated and (why := proportions.why_all_is_feet()):
                return (
                    f"names no CRS, and seems to be in feet: in metres, {why}",
                    "Give its CRS with --crs, as in --crs EPSG:2927; or --crs local, if it is in metres.",
                )
            return None

        self._stop_if(verdict if frame.z_unit == 1 else verdict_on_feet)

    def require_ground(self) -> None:
        options = self._options
        if options.dtm is not None or options.normalised:
            return

        def verdict(cloud: Cloud) -> tuple[str, str] | None:
            if not options.reclassify and is_ground_aloft(cloud):
                return (
                    "has its ground class in the canopy, above other points",
                    f"Add --reclassify to find the ground, or name its class with --classes. {_OVERRULE}",
                )
            if (options.reclassify or not _has_ground(cloud)) and (why := why_ground_is_unseen(cloud)):
                return (
                    f"shows no ground to measure heights from. It {why}",
                    "Add the files that hold the ground, or a terrain model with --dtm; or --normalised, "
                    f"if z is already height above ground. {_OVERRULE}",
                )
            return None

        self._stop_if(verdict)

    def require_one_forest(self) -> None:
        """Where two files overlap and their dates cannot choose between them, they must agree."""
        if FlightChoice.of(self._options.flight) is None:
            return
        for one, other in islice(self._doubtful_pairs(), _MOST_PLACES):
            box = common(one.bounds, other.bounds)
            x, y = (self._survey.frame.xy_unit * (box[axis] + box[axis + 2]) / 2 for axis in (0, 1))
            clouds = [
                _natural(self._roles.apply(sample_place([file], self._survey.frame, x, y)))
                for file in (one, other)
            ]
            if show_different_forests(*clouds):
                raise SurveyProblem(
                    f"{one} and {other} show different canopies in the same place, as flights of different "
                    "years would, but their GPS times give no dates to choose by",
                    "Give the files of one flight; or add --flight all to use them together.",
                )

    def sparse_density(self) -> float | None:
        """Pulses per m², if under `SPARSE`, in the file of the middle density."""
        densities = dict(
            zip(self._samples, side_by_side(_pulses_m2, list(self._samples.values())), strict=True)
        )
        known = sorted((file for file in densities if densities[file]), key=lambda file: densities[file])
        if (thin := self._options.thin) is not None and thin < SPARSE:
            return thin
        if not known or densities[middle := known[len(known) // 2]] >= SPARSE:
            return None
        west, south, east, north = middle.bounds
        if middle.count > 10 * SPARSE * (east - west) * (north - south) * self._survey.frame.xy_unit**2 > 0:
            return None  # a run of a dense file, such as the top of an octree, may itself be sparse
        density = _pulses_m2(self._place(middle), fewest_cells=1)  # the sparser, the fewer cells have points
        return density if 0 < density < SPARSE else None

    def is_a_plot_labelled_in_part(self) -> bool:
        def is_plot(cloud: Cloud) -> bool:
            return len(cloud) > 0 and max(np.ptp(cloud.x), np.ptp(cloud.y)) < _WIDEST_PLOT

        def is_in_part(cloud: Cloud) -> bool:
            return is_plot(cloud) and is_ground_labelled_in_part(cloud)

        doubtful = (file for file, sample in self._samples.items() if is_in_part(sample))
        return any(is_in_part(self._place(file)) for file in islice(doubtful, _MOST_PLACES))

    def _stop_if(self, verdict: Callable[[Cloud], tuple[str, str] | None]) -> None:
        doubtful = compress(self._samples, side_by_side(verdict, list(self._samples.values())))
        for file in islice(doubtful, _MOST_PLACES):
            if len(place := self._place(file)) and (found := verdict(place)):
                raise SurveyProblem(f"{file} {found[0]}", found[1])

    def _read_place(self, file: LasFile) -> Cloud:
        """All the points that the run would use around the middle of a file's sample."""
        sample = self._samples[file]
        middle = np.argmin(np.hypot(sample.x - np.median(sample.x), sample.y - np.median(sample.y)))
        files = [file, *(other for other in self._survey.files if other != file)]
        cloud = sample_place(files, self._survey.frame, sample.x[middle], sample.y[middle])
        if self._flights is not None:
            cloud = cloud.take(~self._flights.passes_over(cloud))
        return _natural(self._roles.apply(cloud))

    def _doubtful_pairs(self) -> Iterator[tuple[LasFile, LasFile]]:
        """Overlapping files that their dates cannot order, and that may be of different flights.

        They may if their samples differ, if they were written years apart, or if they have the same box.
        """
        files, samples = self._survey.files, self._samples
        boxes = np.array([file.bounds for file in files])
        areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
        undated = np.isnan([file.flown for file in files])
        seen: set[LasFile] = set()
        for number, one in enumerate(files):
            if one not in samples:
                continue
            seen.add(one)
            sides = np.minimum(boxes[:, 2:], boxes[number, 2:]) - np.maximum(boxes[:, :2], boxes[number, :2])
            shared = np.prod(sides.clip(0), axis=1)
            overlaps = shared > np.minimum(areas, areas[number]) / 3  # more than buffered tiles do
            for place in np.flatnonzero(overlaps & (undated | undated[number])):
                other = files[place]
                if other.count and other not in seen:
                    years = (one.year_written, other.year_written)
                    if (
                        (min(years) and max(years) - min(years) > 1)
                        or shared[place] > 0.9 * max(areas[place], areas[number])
                        or (other in samples and show_different_forests(samples[one], samples[other]))
                    ):
                        yield one, other


def _natural(cloud: Cloud) -> Cloud:
    """Without water and structures, which say nothing of a forest's ground or proportions."""
    others = IS_STRUCTURE[cloud["classification"]] | (cloud["classification"] == WATER)
    return cloud.take(~others) if others.any() else cloud


def _has_ground(cloud: Cloud) -> bool:
    return bool((cloud["classification"] == GROUND).any())


def _pulses_m2(cloud: Cloud, fewest_cells: int = _FEWEST_CELLS) -> float:
    """Of the fuller cells, so that edges and ponds do not count; 0 if there are too few to say."""
    number, returns = cloud["return_number"], cloud["number_of_returns"]
    pulses = max(number <= 1, number >= returns, key=np.count_nonzero)  # some files hold only last returns
    counts = cell_counts(cloud.take(pulses), _DENSITY_CELL)
    return float(np.percentile(counts, 75)) / _DENSITY_CELL**2 if len(counts) >= fewest_cells else 0.0


def _days_flown(survey: Survey, samples: dict[LasFile, Cloud]) -> np.ndarray:
    """Of each file's first pulse and of some sampled ones, since a merged file may hold several flights."""
    days = np.concatenate(
        [[file.flown for file in survey.files], *(each[FLOWN][::16] for each in samples.values())]
    )
    return np.unique(days[~np.isnan(days)]).astype(np.int64)


def _flight_choice(options: SurveyOptions, days: np.ndarray, years: tuple[int, ...]) -> FlightChoice | None:
    choice = FlightChoice.of(options.flight)
    if choice is None or not choice.names_years:
        return choice if len(days) and np.ptp(days) > ONE_FLIGHT else None
    if choice.excludes(days).all():
        known = f"The survey was flown in {listing(years)}." if years else "Its GPS times give no dates."
        raise SurveyProblem(f"No flight of the survey is from --flight {options.flight}", known)
    return choice


def _is_normalised(samples: dict[LasFile, Cloud]) -> bool:
    """Whether the survey's z is height above ground; raises if only some of it is."""
    verdicts = dict(zip(samples, side_by_side(holds_heights, list(samples.values())), strict=True))
    heights = [file for file, verdict in verdicts.items() if verdict]
    # A floor this high is no crown base.
    elevations = [file for file, sample in samples.items() if len(sample) and sample.z.min() > 50]
    if heights and elevations:
        raise SurveyProblem(
            f"{heights[0]} holds heights above ground, but {elevations[0]} holds elevations",
            "They cannot be one survey: run them apart. If the first is only flat land at sea level, "
            "add --reclassify.",
        )
    telling = [file for file, verdict in verdicts.items() if verdict is not None]
    grounded = [file for file in telling if _has_ground(samples[file])]
    return bool(heights) and set(grounded or telling) <= set(heights)
