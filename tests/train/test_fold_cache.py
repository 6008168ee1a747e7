from edge_islr.datasets.examples import Example
from edge_islr_train.evaluation import crossvalidation
from edge_islr_train.training.folds import build_protocol_folds
from edge_islr_train.training.recipes import make_plan


def test_another_encoder_invalidates_the_cached_folds(monkeypatch):
    examples = [
        Example(None, "name", label, signer, None, "", label + signer, has_body=True, has_hands=True)
        for label in "ab"
        for signer in "xyz"
    ]
    plan = make_plan("edge")
    folds = build_protocol_folds("lopo", examples, plan)
    paths = crossvalidation._compute_cache_paths(plan, examples, folds)
    assert paths == crossvalidation._compute_cache_paths(plan, examples, folds)
    monkeypatch.setattr(crossvalidation, "read_encoder_bytes", lambda _: b"another encoder")
    assert set(paths).isdisjoint(crossvalidation._compute_cache_paths(plan, examples, folds))
