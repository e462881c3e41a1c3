import pytest
import torch
from sklearn.metrics import roc_auc_score

import feedline as fl


def evaluated(classes, **keys):
    """Logits with ties, through a model that passes them on."""
    generator, labels = torch.Generator().manual_seed(0), torch.arange(120) % classes
    logits = torch.randint(3, (120, classes), generator=generator) + torch.eye(classes)[labels]
    model = torch.nn.PReLU()
    batches = list(zip(logits.split(50), labels.split(50), strict=True))
    return (
        fl.Trainer(model, val=batches, device="cpu", **keys).evaluate(),
        labels,
        logits.softmax(1),
    )


def test_auc_of_two_classes_is_scikit_learns():
    figures, labels, scores = evaluated(2)
    assert figures["auc"] == pytest.approx(roc_auc_score(labels, scores[:, 1]), abs=1e-12)


@pytest.mark.parametrize(("classes", "keys"), [(5, {}), (40, {"monitor": "auc"})])
def test_auc_of_more_is_its_mean_of_each_against_the_rest(classes, keys):
    figures, labels, scores = evaluated(classes, **keys)
    assert figures["auc"] == pytest.approx(roc_auc_score(labels, scores, multi_class="ovr"))


def test_the_scores_of_many_classes_are_not_kept_unasked():
    assert "auc" not in evaluated(40)[0]
