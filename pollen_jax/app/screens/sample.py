"""One sample's screen, and its review."""

from collections import Counter

from pollen_jax.app import words
from pollen_jax.app.screens.paging import Content, Query, page_of
from pollen_jax.app.state import AppState
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import escaped
from pollen_jax.laboratory import removal
from pollen_jax.laboratory.counts import counts_of, model_for
from pollen_jax.laboratory.details import COLUMNS
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.issuing import Standing, standing_of
from pollen_jax.laboratory.names import folded, natural
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.samples import Sample, image_names
from pollen_jax.laboratory.status import Facts
from pollen_jax.laboratory.tables import agreement_with_eye
from pollen_jax.reports import summary
from pollen_jax.reports.agreement import LEVEL

AS_IT_WAS = " "  # in place of an objective's name: the sample keeps the one that it has
IMAGES_AT_ONCE = 12
_SAID_ELSEWHERE = ("sample", "date", "basis", "warning", "depth", "age")


def sample(state: AppState, query: Query) -> Content:
    lab, own = state.lab, state.lab.samples.get(query.get("id", ""))
    status = state.status(own)
    images = list(map(escaped, image_names(own.files())))
    failed = status.facts.failed if status.facts else {}
    problems = {
        n: why for n in images for end, why in failed.items() if f"/{n}".endswith(f"/{end}")
    }
    images.sort(key=lambda name: (name not in problems, natural(name)))
    content = {
        "title": own.name,
        "sample": own,
        "status": status,
        "is_waiting": own.id in state.being_counted(),
        "revisions": lab.register.by_sample().get(own.id, []),
        "columns": COLUMNS[own.record.kind],
        "models": lab.run_names(),
        "model": model_for(lab, own),
        "images": page_of(images, query, "images", IMAGES_AT_ONCE),
        "problems": problems,
        "removed_images": removal.removed_images(lab, own),
        "as_it_was": AS_IT_WAS,
    }
    if status.facts:
        try:
            with state.review(own.id).held(own) as review:
                content |= _result(lab, review, status.facts)
        except InputError as error:
            content["fault"] = str(error)
    return content


def _result(lab: Laboratory, review: SampleReview, facts: Facts) -> Content:
    own = review.sample
    counts = review.session().counts_of(own.name)
    content = {
        "about_count": words.about_count(review.count.predictions),
        "recount": _recount(lab, own, counts),
        "doubts": _doubts(review, facts),
    }
    try:
        standing = standing_of(lab, review)
    except InputError as error:
        return content | {"fault": str(error).removeprefix(f"{own.name}: ")}
    hidden = (*_SAID_ELSEWHERE, *standing.tally.sheet.samples[0].details)
    lines = sorted(
        standing.lines, key=lambda line: (line["role"] == "total", -(line["count"] or 0))
    )
    basis = standing.tally.bases[own.name]
    present = {None, *+counts}
    cautions = [c for c in standing.tally.cautions if c.holds_for(basis) and c.taxon in present]
    return content | {
        "basis": basis,
        "table": summary.readable([{k: e[k] for k in e if k not in hidden} for e in lines]),
        "warnings": [str(caution._replace(sample=None)) for caution in cautions],
        "second_check": standing.second_check,
        "by_eye": _by_eye(lab, standing),
    }


def _recount(lab: Laboratory, own: Sample, now: Counter[str]) -> Content | None:
    """What the last count has changed, with today's decisions on both."""
    if len(counts := counts_of(own)) < 2:
        return None
    try:
        earlier = SampleReview(lab, own, count=counts[-2])
        before = earlier.session().counts_of(own.name)
    except InputError:
        return None
    return {
        "before": words.about_count(earlier.count.predictions)[0],
        "was_checked": earlier.session().check(own.name).has_ended,
        "can_go_back": not earlier.count.changes,
        "rows": [(taxon, before[taxon], now[taxon]) for taxon, _ in (before + now).most_common()],
    }


def _doubts(review: SampleReview, facts: Facts) -> list[str]:
    """For the laboratory, and not for its client."""
    doubts, digests = [], set(facts.contents.images.values()) - {""}
    reports = (own[-1] for own in review.lab.register.by_sample().values())
    if twice := [
        f"{report.number} ({report.name})"
        for report in reports
        if report.sample != review.sample.id
        and not digests.isdisjoint(report.contents.images.values())
    ]:
        doubts.append(f"Some of its images are also in report {some_of(twice, 3)}.")
    if (last := review.lab.register.by_sample().get(review.sample.id, [None])[-1]) and (
        last.contents.images and digests.isdisjoint(last.contents.images.values())
    ):
        doubts.append(
            f"It has none of the images of report {last.number}, on {last.name}. If this is "
            "another sample, add its images as a new one, so that it gets a report of its own."
        )
    objective = review.sample.record.options.objective
    sizes = {image.size for image in review.count.predictions.images if not image.problem}
    if objective and objective.image_size and sizes - {objective.image_size}:
        width, height = objective.image_size
        doubts.append(
            f"{objective.name} was measured on a photograph of {width} × {height} pixels, and "
            "these images have another size. If the camera was set otherwise, measure again."
        )
    return doubts


def _by_eye(lab: Laboratory, standing: Standing) -> list[tuple[str, int, int | str, str]]:
    """For each taxon: our count, that by eye, and whether they agree."""
    own, settings = standing.review.sample, lab.settings()
    counts = standing.tally.counts[own.name]
    agreement = agreement_with_eye(standing.tally, {own.name: own}, settings)
    pairs = {taxon: pair for taxon, (pair,) in agreement.pairs.items()} if agreement else {}
    typed = Counter[str]()
    for taxon, count in own.record.by_eye.items():
        typed[settings.current_name(taxon)] += count

    def verdict(taxon: str) -> str:
        if taxon not in pairs:
            return ""
        return "differ by more than chance" if pairs[taxon].chance < LEVEL else "agree"

    taxa = dict.fromkeys([*dict((+counts).most_common()), *typed, *settings.listed_taxa()])
    return [(taxon, counts[taxon], typed.get(taxon, ""), verdict(taxon)) for taxon in taxa]


def review(state: AppState, query: Query) -> Content:
    """It asks for the person's name first, if that is not known."""
    own = state.lab.samples.get(query.get("sample", ""))
    if not (status := state.status(own)).facts:
        raise InputError(f"{own.name} has no count to review. {status.note}")
    is_second = "second" in query
    author = query["second"].strip() if is_second else state.lab.settings().person
    content = {"sample": own, "is_second": is_second, "author": author}
    if is_second and author:
        seconds = {d.by for d in state.lab.second_checks.read(own.id, (), 0)[0]} - {""}
        if folded(author) in map(folded, status.facts.authors):
            content["fault"] = f"{author} made the first check. Someone else must repeat it."
        elif seconds and folded(author) not in map(folded, seconds):
            content["fault"] = f"{min(seconds)} has begun the second check, and there is only one."
    title = f"{'Second check' if is_second else 'Check'} of {own.name}"
    is_ready = author and "fault" not in content
    return content | {"title": title, "template": "review" if is_ready else "who"}
