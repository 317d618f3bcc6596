import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from silvarum.report.figures import number_panels, one_to_one


@pytest.mark.parametrize("largest", [0.004, 40, 8800])
def test_fixed_margins_hold_every_label(largest):
    figure, panels = number_panels(3, columns=2, size=2.6)
    values = np.linspace(0, largest, 9)
    for axes in panels:
        one_to_one(axes, values, values[::-1], "max-burkhart-itsur-car1", "m³")
    FigureCanvasAgg(figure).draw()
    boxes = [axes.get_tightbbox() for axes in panels]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]
    ticks = [label.get_window_extent() for label in panels[0].get_yticklabels()[1:-1]]
    assert not panels[0].yaxis.label.get_window_extent().count_overlaps(ticks)


@pytest.mark.parametrize(
    ("observed", "predicted", "note"),
    [
        ([10], [12.5], "n 1\nRMSE 2.5\nbias +2.5"),
        ([0, 8000], [1200, 9200], "n 2\nRMSE 1,200\nbias +1,200\nR² 0.91"),
    ],
)
def test_scores_are_plain_numbers_or_absent(observed, predicted, note):
    _, (axes,) = number_panels(1)
    one_to_one(axes, np.array(observed, float), np.array(predicted, float), "Volume")
    assert axes.texts[0].get_text() == note
