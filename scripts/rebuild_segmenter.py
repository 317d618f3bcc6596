"""Rebuild the shipped segmenter from simulated forests alone: python scripts/rebuild_segmenter.py [OUTPUT]"""

import sys

from silvarum.engine.progress import bars
from silvarum.engine.resources import Resources
from silvarum.outputs import staged_file
from silvarum.simulate.variety import varied_scan
from silvarum.trees.segmentation.detector import SHIPPED
from silvarum.trees.segmentation.learning import LabelledGrowth, pretrain
from silvarum.trees.segmentation.thinning import thin

SEEDS = range(2400)


def labelled_scan(seed: int) -> LabelledGrowth:
    cloud = varied_scan(seed)
    return LabelledGrowth(thin(cloud), cloud["true_tree"])


if __name__ == "__main__":
    with bars(), staged_file(sys.argv[1] if sys.argv[1:] else SHIPPED) as path:
        pretrain(list(Resources.given().map(labelled_scan, SEEDS, label="Simulating"))).save(path)
