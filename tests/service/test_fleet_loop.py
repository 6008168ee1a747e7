"""The manual's loop: gather feedback from several kiosks, teach once, install everywhere, and erase."""

import re
import shutil
import subprocess
import uuid

import pytest

from edge_islr.cli.deployment import install_model
from edge_islr.cli.erase import erase_recordings
from edge_islr.cli.teach import teach_signs
from edge_islr.core.config_file import load_config
from edge_islr.feedback.store import FeedbackStore
from edge_islr.model.builder import get_all_exemplars
from edge_islr.model.model_file import read_model
from helpers import ROOT, find_free_endpoint, write_config
from synthetic import make_sign_clip

pytestmark = pytest.mark.slow

LABELS_BY_KIOSK = {"kiosk-1": "olá", "kiosk-2": "maçã"}


def list_visits(model_path):
    groups = get_all_exemplars(read_model(model_path).info).values()
    return {exemplar.visit for group in groups for exemplar in group if exemplar.visit}


def test_erasure_survives_gathering_teaching_and_installing(tmp_path, monkeypatch):
    (join_manifests,) = re.findall(r"\(cd gathered .*", (ROOT / "docs/fleet.md").read_text("utf-8"))
    central_model = tmp_path / "office/signs.onnx"
    configs = {}
    visits = {}

    def switch_machine(name):
        """Each machine has its own key for signer ids."""
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / name / "data"))

    def run_round():
        switch_machine("office")
        for kiosk in configs:
            shutil.copytree(tmp_path / kiosk / "feedback", tmp_path / "gathered" / kiosk)
        subprocess.run(["sh", "-c", join_manifests], cwd=tmp_path, check=True)
        teach_signs(central_model, tmp_path / "gathered", only=True, jobs=1)
        shutil.rmtree(tmp_path / "gathered")
        for kiosk, config in configs.items():
            switch_machine(kiosk)
            install_model(central_model, config)

    def assert_every_model_has_visits(expected_visits):
        for machine in ("office", *configs):
            assert list_visits(tmp_path / machine / "signs.onnx") == expected_visits
        assert all(list_visits(path) <= expected_visits for path in tmp_path.rglob("*.onnx"))

    for index, (kiosk, label) in enumerate(LABELS_BY_KIOSK.items()):
        (tmp_path / kiosk).mkdir()
        configs[kiosk] = write_config(
            tmp_path / kiosk / "config.yaml",
            model="signs.onnx",
            publish=find_free_endpoint(),
            feedback={"folder": "feedback"},
        )
        store = FeedbackStore(load_config(configs[kiosk]).feedback)
        run_id = uuid.uuid4().hex
        for visit in (1, 2):
            message = {"id": uuid.uuid4().hex, "run": run_id, "visit": visit, "reason": "unknown_sign"}
            store.put_event(message, make_sign_clip(label, seed=10 * index + visit), label, [])
        visits[kiosk] = [event.signer for event in store.list_events()]
    all_visits = {visit for group in visits.values() for visit in group}
    erased_visit = visits["kiosk-1"][0]

    run_round()
    run_round()  # Every machine now has an earlier revision too.
    assert_every_model_has_visits(all_visits)
    for kiosk, config in configs.items():
        switch_machine(kiosk)
        erase_recordings(visits=[erased_visit], config=config)
    switch_machine("office")
    erase_recordings(visits=[erased_visit], model=central_model)
    assert_every_model_has_visits(all_visits - {erased_visit})
    run_round()
    assert_every_model_has_visits(all_visits - {erased_visit})
    assert not any(
        erased_visit.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )
