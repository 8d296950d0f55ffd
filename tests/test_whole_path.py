"""From label files to a report. `.ci/lowest` also runs this with the oldest dependencies."""

from tests.helpers import TINY, pollen_jax, rows_of


def test_prepare_train_evaluate_predict_and_report(slides, tmp_path):
    data, run, counted = (tmp_path / name for name in ("prepared", "run", "counted"))
    pollen_jax("prepare", slides, "--out", data)
    pollen_jax("train", "quick", "--data", data, "--out", run, *TINY, "train.workers=1")
    scores = pollen_jax("evaluate", run, "--data", data, "--split", "all", "--json").json()
    assert scores["counts"]["grains"] == sum(
        pollen_jax("inspect", slides, "--json").json()["classes"].values()
    )

    pollen_jax("predict", run, slides / "images", "--out", counted, "--threshold", 0.01)
    pollen_jax("report", counted)
    total = rows_of(counted / "report" / "report.csv")[-1]
    assert int(total["count"]) == len(rows_of(counted / "detections.csv")) > 0
