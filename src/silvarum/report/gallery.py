"""Pictures of single trees."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from silvarum.report.page import Page
from silvarum.report.sketch import RED, Sketch, greens
from silvarum.trees.variables.alpha_shape import AlphaShape
from silvarum.trees.variables.structure import CrownTriangle

_PORTRAIT_PIXELS, _SHAPE_PIXELS = (244, 230), (500, 460)  # four, and two, fill the page's width
_MOST_DOTS = 10_000
_LIGHT = np.array([-1.0, -1, 1]) / np.sqrt(3)  # from high in the south-west


@dataclass(frozen=True, eq=False)
class Portrait:
    title: str
    points: np.ndarray  # from `local_points`
    strays: np.ndarray


class GalleryPage(Page):
    template = "gallery.html"

    def pictures(self, captioned: Iterable[tuple[str, Sketch]]) -> None:
        """Add pictures that flow in rows."""
        pictures = [(caption, base64.b64encode(sketch.png()).decode()) for caption, sketch in captioned]
        self.parts.append({"kind": "pictures", "pictures": pictures})


def gallery_page(name: str, portraits: Sequence[Portrait], shapes: int, most: int | None = None) -> Page:
    """Draws `most` trees, those with stray points first. The `shapes` with most points get an alpha shape."""
    page = GalleryPage(f"Trees of {name}")
    _add_verdict(page, len(portraits), sum(bool(each.strays.any()) for each in portraits))
    shown = sorted(portraits, key=lambda each: not each.strays.any())[:most]
    if len(shown) < len(portraits):
        page.text(
            f"{len(shown):,} of the {len(portraits):,} trees are drawn, those with stray points first. "
            "gallery.csv lists them all, and --most draws more."
        )
    page.text(
        "Each tree is seen from the south (left) and the east (right), scaled to fit. Nearer points are "
        "darker, and stray ones red. Lines mark metres above its lowest point, which may be well above the "
        "ground. A tree's height is given where ground points (class 2) lie near it."
    )
    flagged = [each for each in shown if each.strays.any()]
    clean = [each for each in shown if not each.strays.any()]
    for heading, trees in (("With stray points", flagged), ("Without stray points", clean)):
        if trees:
            page.heading(heading)
            page.pictures((each.title, _two_sides(each)) for each in trees)
    if largest := sorted(clean or flagged, key=lambda each: -len(each.points))[:shapes]:
        page.heading("Alpha shapes and crown triangles")
        page.text("The shape (α = 1 m) is seen from the south, and the triangle across the widest slice.")
        page.pictures(map(_shape_and_triangle, largest))
    return page


def _add_verdict(page: Page, trees: int, flagged: int) -> None:
    look = "look for two trees in one picture, or one tree cut in parts: no test here finds those."
    if flagged:
        page.verdict(
            f"{flagged:,} of {trees:,} trees have stray points, which may belong to another tree.",
            f"correct those points in the copies, where their field Stray is 1. Then {look}",
        )
    elif trees:
        page.verdict(f"None of the {trees:,} trees has stray points.", look)
    else:
        page.verdict("This cloud has no trees.", "check --tree-field, or find them with trees segment.")


def _two_sides(tree: Portrait) -> Sketch:
    south, east = tree.points[:, [0, 2]], tree.points[:, [1, 2]]
    sketch = Sketch(*_PORTRAIT_PIXELS, south, east)
    pixels = np.array([sketch.views[0].pixels(south), sketch.views[1].pixels(east)])
    colours = np.array([greens(-tree.points[:, 1]), greens(tree.points[:, 0])])
    some, radius = _some_of(tree.points), 2 if len(tree.points) < 1000 else 1
    sketch.dots(pixels[:, some].reshape(-1, 2), colours[:, some].ravel(), radius)
    if tree.strays.any():
        sketch.dots(pixels[:, tree.strays].reshape(-1, 2), RED, 3)
    return sketch


def _shape_and_triangle(tree: Portrait) -> tuple[str, Sketch]:
    points = tree.points
    shape, triangle = AlphaShape.of(points), CrownTriangle.of(points)
    south = points[:, [0, 2]]
    across = np.column_stack([triangle.along(points), points[:, 2]])
    sketch, some = Sketch(*_SHAPE_PIXELS, south, across), _some_of(points)
    left, right = sketch.views
    sketch.dots(left.pixels(south[some]), greens(-points[some, 1]), 1)
    if len(faces := points[shape.surface]):
        faces = faces[np.argsort(-faces[..., 1].mean(axis=1))]
        sketch.faces(left.pixels(faces[..., [0, 2]]), greens(-_lighting(faces)))
    nearness = points[some, :2] @ [triangle.direction[1], -triangle.direction[0]]
    sketch.dots(right.pixels(across[some]), greens(nearness), 2 if len(points) < 3000 else 1)
    corners = [[0, triangle.base], [triangle.width, triangle.base], [triangle.top_along, triangle.top]]
    sketch.outline(right.pixels(np.array(corners)), RED)
    caption = (
        f"{tree.title}. Shape {shape.volume:.1f} m³; {triangle.width:.1f} m wide at {triangle.base:.1f} m "
        f"above its lowest point; top angle {triangle.top_angle:.0f}°"
    )
    return caption, sketch


def _some_of(points: np.ndarray) -> slice:
    return slice(None, None, len(points) // _MOST_DOTS + 1)


def _lighting(faces: np.ndarray) -> np.ndarray:
    """How squarely the light falls on each triangle's southern side."""
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
    return normals @ _LIGHT * -np.sign(normals[:, 1]) / (np.linalg.norm(normals, axis=1) + 1e-12)
