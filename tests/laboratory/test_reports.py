"""Issued reports, their revisions, and tables over them."""

import datetime
import hashlib
import html
import shutil

import pytest

from pollen_jax.errors import InputError
from pollen_jax.laboratory import editing, issuing, removal
from pollen_jax.laboratory.counts import SampleCounter
from pollen_jax.laboratory.learning import reviews_for
from pollen_jax.laboratory.opening import open_laboratory
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.second_check import cohens_kappa
from pollen_jax.laboratory.settings import ListedTaxon
from tests.helpers import pollen_jax, refusal, rows_of
from tests.laboratory.made_up import (
    check,
    checked_sample,
    counted_sample,
    made_up_count,
    state_of,
    write_images,
)
from tests.review.decided import counts_in, decisions_on, lines_in


def page_of(lab, revision):
    return html.unescape(lab.register.file(revision.folder_name, "report.html").read_text())


def table_of(lab, *options):
    pollen_jax("lab", "table", lab.root, "--out", out := lab.root.parent / "table", *options)
    return out


def rename(lab, old, new):
    with lab.changing() as settings:
        settings.rename_taxon(old, new)


def test_a_correction_is_a_revision_that_says_what_changed(lab):
    sample = checked_sample(lab, "H-1", [1, 2], kind="honey", client="Meier")
    first = issuing.issue(lab, sample.id, "Ana")
    before = page_of(lab, first)
    assert first.number == f"{datetime.date.today().year}-0001"
    assert all(text in before for text in (first.number, first.digest, "Meier", "Signature"))
    own = hashlib.sha256((sample.path / "1.jpg").read_bytes()).hexdigest()
    assert f"{own}  1.jpg" in lab.register.file(first.folder_name, "images.sha256").read_text()
    with pytest.raises(InputError, match="Nothing has changed"):
        issuing.issue(lab, sample.id, "Ana", "again")

    editing.describe(lab, sample, {"client": "Maier"})
    review = SampleReview(lab, sample)
    (earlier,) = review.session().outcome.active["1.jpg", "0"]
    (new,) = decisions_on(review.session().review_set, {0: "Erica"})
    review.decide([new.model_copy(update={"replaces": (earlier.id,)})])
    assert state_of(lab, "H-1").state == "checked"
    with pytest.raises(InputError, match="Give the reason"):
        issuing.issue(lab, sample.id, "Ben")
    second = issuing.issue(lab, sample.id, "Ben", "A slip")
    assert (second.number, second.revision) == (first.number, 2)
    for text in ("replaces revision 1", "A slip", "Client: Meier → Maier", "Erica 0 → 1"):
        assert text in page_of(lab, second)
    assert second.digest != first.digest
    assert page_of(lab, first) == before
    assert counts_in(table_of(lab))["H-1", "Erica"] == 1


def test_what_was_not_looked_at_is_not_issued(lab):
    sample = checked_sample(lab, "A", [1])
    seen = state_of(lab, "A").facts.key
    review = SampleReview(lab, sample)
    review.decide(decisions_on(review.session().review_set, {0: "Erica"}))
    with pytest.raises(InputError, match="changed just now"):
        issuing.issue(lab, sample.id, "Ana", seen=seen)
    with pytest.raises(InputError, match="conflict on 1"):
        issuing.issue(lab, sample.id, "Ana")
    write_images(sample.path, 2)
    with pytest.raises(InputError, match="must be counted"):
        issuing.issue(lab, sample.id, "Ana")
    assert not lab.register.by_sample()


def test_a_page_that_was_altered_is_not_handed_out(lab):
    revision = issuing.issue(lab, checked_sample(lab, "A", [1]).id, "Ana")
    lab.register.file(revision.folder_name, "report.html").write_text("100 %")
    with pytest.raises(InputError, match="changed or deleted"):
        page_of(lab, revision)


def test_a_lost_revision_gives_away_neither_its_number_nor_its_place(lab):
    first, second = (checked_sample(lab, name, [seed]) for seed, name in enumerate("AB"))
    issuing.issue(lab, first.id, "Ana")
    editing.describe(lab, first, {"client": "Meier"})
    shutil.rmtree(lab.register.folder / issuing.issue(lab, first.id, "Ana", "Client").folder_name)
    shutil.rmtree(lab.register.folder / issuing.issue(lab, second.id, "Ana").folder_name)
    assert issuing.issue(lab, checked_sample(lab, "C", [5]).id, "Ana").number.endswith("0003")
    assert [state_of(lab, name).state for name in "ABC"] == ["checked", "checked", "issued"]
    assert "are lost" in (table_of(lab) / "about.csv").read_text()
    assert issuing.issue(lab, first.id, "Ana", "Lost").revision == 3


def test_a_revision_tells_of_a_new_pixel_size_and_what_follows_from_it(lab):
    editing.save_objective(lab, "20×", 1)
    sample = checked_sample(lab, "A", [1], kind="air", objective="20×")
    issuing.issue(lab, sample.id, "Ana")
    editing.save_objective(lab, "20×", 0.5)
    editing.describe(lab, sample, {"objective": "20×"})
    SampleCounter(lab).count(lab.samples.get(sample.id), "")
    pixel, *_, in_all = issuing.issue(lab, sample.id, "Ana", "Measured again").changes
    old, new = (float(word.replace(",", "")) for word in in_all.split() if word[0].isdigit())
    assert (pixel, new) == ("Pixel size: 1 µm → 0.5 µm.", pytest.approx(4 * old, rel=0.001))


def test_an_archived_sample_is_issued_only_while_its_details_hold(lab):
    issuing.issue(lab, (sample := checked_sample(lab, "A", [1])).id, "Ana")
    removal.remove_image(lab, sample, "1.jpg")
    assert state_of(lab, "A").state == "issued"
    editing.describe(lab, sample, {"client": "Huber"})
    assert state_of(lab, "A").state == "added"


def test_a_table_makes_up_no_number_where_roles_have_changed(lab):
    spike = {
        "size": "1",
        "markers added": "20848",
        "markers added sd": "1546",
        "markers counted": "90",
    }
    reports = {}
    for role in ("debris", "outside", "sum"):
        with lab.changing() as settings:
            settings.taxa["Tilia"] = ListedTaxon(roles={"sediment": role})
            settings.taxa["Lycopodium"] = ListedTaxon(roles={"sediment": "marker"})
        sample = checked_sample(lab, role, [1, 2], kind="sediment", site="Lake", **spike)
        reports[role] = issuing.issue(lab, sample.id, "Ana")
    lines, grains = lines_in(out := table_of(lab)), str(reports["sum"].counts["Tilia"])
    tilia = [(lines[r, "Tilia"]["count"], bool(lines[r, "Tilia"]["percent"])) for r in reports]
    assert tilia == [(grains, False), (grains, False), (grains, True)]
    assert "Tilia: Its role differs" in (out / "about.csv").read_text()
    rename(lab, "Tilia", "Brassica")
    assert "different roles" in refusal("lab", "table", lab.root, "--out", out)
    editing.describe(lab, sample, {"site": "Bog"})
    issuing.issue(lab, sample.id, "Ana", "Site")
    assert "several cores" in refusal("lab", "table", lab.root, "--out", out)


def test_a_second_check_sees_no_first_answer_and_is_reported(lab):
    sample = checked_sample(lab, "A", [1, 2])
    assert SampleReview(lab, sample, lab.second_checks).session().outcome.answers == {}
    check(lab, sample, "Ben", lab.second_checks, lambda n, taxon: "Erica" if n < 3 else taxon)
    revision = issuing.issue(lab, sample.id, "Ana")
    for text in ("Ben repeated", "12 objects that both looked at", "9 the same", "Erica 0 and 3"):
        assert text in page_of(lab, revision)
    assert "Erica" not in revision.counts
    # Agreement is 0.7, and chance would give 0.5 × 0.6 + 0.5 × 0.4.
    answers = ["yy"] * 20 + ["yn"] * 5 + ["ny"] * 10 + ["nn"] * 15
    assert cohens_kappa(answers) == pytest.approx(0.4)


def test_taxa_are_renamed_and_merged_everywhere_but_in_issued_reports(lab):
    sample = checked_sample(lab, "A", [1, 2, 3], kind="honey")
    first = issuing.issue(lab, sample.id, "Ana")
    page, counts = page_of(lab, first), first.counts
    rename(lab, "Brassica", "Rape")
    rename(lab, "Vicia", "tilia")
    merged = {"Rape": counts["Brassica"], "Tilia": counts["Tilia"] + counts["Vicia"]}
    assert SampleReview(lab, sample).session().counts() == {"A": merged}
    assert state_of(lab, "A")[:3:2] == (
        "issued",
        "Since then: Brassica is now called Rape. Vicia is now called Tilia.",
    )
    assert counts_in(out := table_of(lab)) == {("A", taxon): n for taxon, n in merged.items()}
    assert lines_in(out)["A", "Tilia"]["percent_low"] == ""
    assert issuing.issue(lab, sample.id, "Ana", "Merged").counts == merged
    assert page_of(lab, first) == page
    # A model is taught under the names that it knows.
    (taught,) = reviews_for(lab, [sample.id], lab.journal.length, ["Brassica", "Vicia"]).values()
    assert taught.counts()["A"] == {"Brassica": merged["Rape"], "Vicia": merged["Tilia"]}
    with lab.changing() as settings:
        del settings.renamed["Vicia"]
    rename(lab, "Rape", "Brassica")
    assert SampleReview(lab, sample).session().counts() == {"A": counts}


def test_a_taxon_has_a_role_for_each_kind(lab):
    honey = checked_sample(lab, "H", [1, 2], kind="honey")
    air = checked_sample(lab, "A", [1, 2], kind="air", **{"examined percent": "10"})
    with lab.changing() as settings:
        settings.taxa["Brassica"].roles["honey"] = "outside"
    for sample, role in ((honey, "outside"), (air, "sum")):
        issuing.issue(lab, sample.id, "Ana")
        lines = lines_in(table_of(lab, "--kind", sample.record.kind))
        assert lines[sample.name, "Brassica"]["role"] == role
    assert "several kinds" in refusal("lab", "table", lab.root, "--out", lab.root.parent / "both")


def test_a_season_is_what_report_makes_of_the_same_samples(lab, tmp_path):
    days = {f"day {n}": f"2026-05-{n:02}" for n in (9, 10, 12)}
    for seed, (name, date) in enumerate(days.items()):
        typed = {"kind": "air", "date": date, "examined percent": "12,5"}
        sample = counted_sample(lab, name, [seed], **typed)
        check(lab, sample, names=lambda n, taxon, seed=seed: "Alnus" if n < seed else taxon)
        issuing.issue(lab, sample.id, "Ana")
    with lab.samples.changing(sample.id) as record:
        record.by_eye = {"Alnus": 3}
    ours = table_of(lab)

    made_up_count(lab.samples.folder, whole := tmp_path / "whole")
    rows = "".join(f"{name},{name},{date},12.5\n" for name, date in days.items())
    (sheet := tmp_path / "s.csv").write_text(f"sample,images,date,examined percent\n{rows}")
    given = ("--kind", "air", "--samples", sheet, "--decisions", lab.journal.path, "--no-page")
    pollen_jax("report", whole, *given)
    for key, line in lines_in(ours).items():
        theirs = lines_in(whole / "report")[key]
        assert line == line | {k: v for k, v in theirs.items() if k != "warning"}
    assert lines_in(ours)["day 9", "Alnus"]["grains_per_m3_high"] != ""
    for row, theirs in zip(
        *(rows_of(f / "daily.csv") for f in (ours, whole / "report")), strict=True
    ):
        assert row == {key: theirs[key] for key in row}
    assert [(r["by eye"], r["counted"]) for r in rows_of(ours / "agreement.csv")] == [("3", "2")]


def test_a_table_has_only_the_chosen_current_reports_and_tells_what_it_lacks(lab):
    clients = {"A": "Meier", "B": "Obermeier", "C": "meier", "D": "Meier", "E": "Meier"}
    samples = {
        name: checked_sample(
            lab, name, [seed], kind="sediment", site=client, **{"depth (cm)": f"{9 - seed}"}
        )
        for seed, (name, client) in enumerate(clients.items())
    }
    for name in "ABCD":
        issuing.issue(lab, samples[name].id, "Ana")
    pollen_jax("lab", "issue", lab.root, "D", "--by", "Ana", "--reason", "Mixed up", "--withdraw")
    removal.remove(lab, samples["C"].path)
    write_images(samples["A"].path, 9)
    out = table_of(lab, "--match", "MEIER")
    assert [row["sample"] for row in rows_of(out / "reports.csv")] == ["A", "C"]
    assert list(rows_of(out / "matrix.csv")[0]) == ["taxon", "C", "A"]
    about = (out / "about.csv").read_text()
    assert "A: It has changed since it was issued" in about
    assert "left out: D, E." in about
    assert (out / "tilia.xlsx").exists()


def test_a_backup_is_restored_under_another_path(lab, tmp_path):
    first = issuing.issue(lab, checked_sample(lab, "Å 1", [1, 2], client="Meier").id, "Ana")
    checked_sample(lab, "B", [3])
    removal.remove(lab, counted_sample(lab, "C", [4]).path)
    (lab.samples.folder / "link").symlink_to(write_images(tmp_path / "elsewhere", 5))
    file, other = tmp_path / "backup.zip", tmp_path / "other"
    assert "samples/link" in pollen_jax("lab", "backup", lab.root, "--out", file).err
    assert "exists already" in refusal("lab", "backup", lab.root, "--out", file)
    assert "in use" in refusal("lab", "restore", file, "--out", lab.root)
    page, decisions = page_of(lab, first), lab.journal.path.read_bytes()
    records = [sample.record for sample in lab.samples.all() if sample.name != "link"]
    lab.root.rename(tmp_path / "gone")
    pollen_jax("lab", "restore", file, "--out", other)

    again = open_laboratory(other)
    assert [sample.record for sample in again.samples.all()] == records
    assert (page_of(again, first), again.journal.path.read_bytes()) == (page, decisions)
    removal.put_back(again, "samples/C")
    assert [state_of(again, n).state for n in ("Å 1", "B", "C")] == ["issued", "checked", "counted"]
    assert issuing.issue(again, again.samples.called(["B"])[0].id, "Ana").number.endswith("0002")
    (tmp_path / "cut.zip").write_bytes(file.read_bytes()[:-50])
    assert "cut off" in refusal("lab", "restore", tmp_path / "cut.zip", "--out", tmp_path / "new")
