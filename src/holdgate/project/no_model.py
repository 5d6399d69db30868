"""What a task scores with no language model, so that a team knows when it needs no prompt."""

from statistics import fmean
from typing import Literal

import numpy as np

from holdgate.artifact.outputs import as_text
from holdgate.data.split import families
from holdgate.labels.classifier import Classifier, classes_of, features_of, sampled
from holdgate.labels.of_rows import label_outputs
from holdgate.labels.weights import Weighing
from holdgate.project.layout import TaskConfig


def classifier_score(task: TaskConfig, on: Literal["dev", "train"]) -> float | None:
    """On dev rows after learning from the training rows, or on those by cross-validation.

    None unless every output is a label, and the inputs hold no picture.
    """
    outputs, train = task.outputs, task.rows("train")
    if label_outputs(outputs, train).keys() != outputs.keys() or any(each.type == "calls" for each in outputs.values()):
        return None
    known, asked = sampled(train), sampled(task.rows("dev")) if on == "dev" else []
    rows = known + asked
    if not known or (on == "dev" and not asked) or any(row.images for row in rows):
        return None
    weights = [each for side in (known, asked) for each in Weighing(task.policy.weights, outputs, side).by_row]
    features, right = features_of(rows), []
    for name in outputs:
        _, classes = classes_of([as_text(row.expected[name]) for row in rows])
        classifier = Classifier(features, classes, np.array(weights, np.float32))
        if asked:
            scores = classifier.scores(np.arange(len(rows)) >= len(known))
        else:
            scores = classifier.cross_validated(families(rows))
        right.append(scores.argmax(axis=1) == classes[-len(scores) :])
    is_all_or_nothing = [(part.scorer, part.field) for part in task.policy.metric] == [("exact", None)]
    by_row = np.all(right, axis=0) if is_all_or_nothing else np.mean(right, axis=0)
    return fmean(by_row.tolist(), weights[-len(by_row) :])
