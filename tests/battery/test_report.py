import json
from xml.etree import ElementTree

import pytest

from aide_daemon.battery.adopt import apply_advice
from aide_daemon.battery.documents import write_report
from aide_daemon.battery.report import Report
from aide_daemon.battery.results import load_run
from aide_daemon.errors import AideError
from aide_daemon.pool.manifest import load_manifest
from tests.battery.rig import run_of, trial

ODD = "<script>|[x](y)"


@pytest.fixture
def run():
    tasks = [ODD, *(f"t{number}" for number in range(7))]
    trials = [trial("stock", task, 20, passed=False) for task in tasks]
    trials += [trial("alone-big", task, 10) for task in tasks]
    trials += [trial("routed", task, 15, engines=("small", "big"), error=ODD) for task in tasks]
    return run_of(trials, set_aside=tasks[-2:])


def test_the_files_stand_alone_and_names_stay_text(run, tmp_path):
    write_report(Report.of(run), tmp_path)

    page, markdown = ((tmp_path / name).read_text() for name in ("report.html", "report.md"))
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<svg") == 2
    assert (
        r"| \<script>\|\[x](y) | CODE | FAIL 20.0 s | pass 10.0 s | pass 15.0 s (small > big) |" in markdown
    )
    assert "| routed vs single | 0.67× (0.67× to 0.67×) | worse | +0 (+0 to +0) | no clear" in markdown
    assert "| routed vs single, set-aside | 0.67× (0.67× to 0.67×) | no clear difference |" in markdown
    for name in ("time-to-green.svg", "paired-differences.svg"):
        assert f"]({name})" in markdown
        assert "nan" not in "".join(it.get("x", "") for it in ElementTree.parse(tmp_path / name).iter())
    assert load_run(tmp_path) == run


def test_two_arms_that_passed_nothing_get_no_speed_up():
    run = run_of([trial("stock", "t", 9, False), trial("alone-big", "t", 3, False), trial("routed", "t", 5)])
    pairs = {(it.arm, it.baseline) for it in Report.of(run).comparisons}
    assert pairs == {("routed", "single"), ("routed", "stock")}


def test_an_unfinished_run_is_reported_on_the_tasks_that_every_arm_did(run):
    run.finished = False
    del run.trials[-3:]
    assert {arm["tasks"] for arm in Report.of(run).as_json()["arms"].values()} == {5}


@pytest.mark.parametrize("name", ["report.md", "results.json"])
def test_another_file_of_the_same_name_is_not_overwritten(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(AideError, match="battery"):
        write_report(Report.of(run), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_results_of_a_later_release_are_refused(tmp_path):
    (tmp_path / "results.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(AideError, match="has format 2"):
        load_run(tmp_path)


def test_the_recommendation_is_applied_only_to_the_pool_that_ran(run, tmp_path):
    path, engine = tmp_path / "pool.toml", '[engines.{}]\nurl = "http://127.0.0.1:1"  # mine\n'
    path.write_text(engine.format("big"))
    with pytest.raises(AideError, match='has no "small"'):
        apply_advice(run, path)

    path.write_text(engine.format("big") + engine.format("small"))
    apply_advice(run, path)

    manifest = load_manifest(path)
    holders = {
        phase: [name for name, spec in manifest.engines.items() if row[0] in spec.roles]
        for phase, row in manifest.policy().phase_roles.items()
    }
    assert (holders["CODE"], holders["DEBUG"], holders["PLAN"]) == (["big"], ["small"], ["big"])
    assert path.read_text().count("# mine") == 2
