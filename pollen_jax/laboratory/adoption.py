"""Taking in the counts under `counts`, which a command or the second release has made.

Such a count may cover many samples. Each gets its own part of it, as its newest count.
"""

import math
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pollen_jax.counting.changes import ADDED, Count, open_count
from pollen_jax.counting.parts import CountParts
from pollen_jax.counting.records import FileRecord, ImageRecord, LeftOutRecord, stamp_of
from pollen_jax.errors import InputError, explained
from pollen_jax.files import digest, escaped, new_folder, replacing, sampled_digest
from pollen_jax.laboratory.counts import ORIGIN, Origin, counts_of, next_count
from pollen_jax.laboratory.folder import Laboratory
from pollen_jax.laboratory.names import natural
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.samples import CountOptions, Sample
from pollen_jax.laboratory.stored import Stored
from pollen_jax.review.applying import applied_decisions, applied_files
from pollen_jax.review.decision_files import read_decisions
from pollen_jax.review.decisions import Decision, merged
from pollen_jax.review.loading import load_predictions
from pollen_jax.review.outcome import outcome_of

Records = dict[str, FileRecord]  # by their names in the whole count
_APPS_OWN = re.compile(r"count-\d+")  # as the second release numbered them


class Adopted(Stored):
    """adopted.json"""

    # For each file that has been taken in, by its path: its time and its digest.
    files: dict[str, tuple[int, str]] = {}


def adopt_counts(lab: Laboratory) -> list[str]:
    """Returns why any could not be read."""
    path, faults, served = lab.root / "adopted.json", [], set[str]()
    with lab.lock:
        before = Adopted.read(path) if path.exists() else Adopted()
        known, now = {own for _, own in before.files.values()}, dict(before.files)

        def version(file: Path) -> tuple[int, str]:
            time, own = before.files.get(lab.name_of(file), (0, ""))
            return (time, own) if time == (new := file.stat().st_mtime_ns) else (new, digest(file))

        for folder in newest_first(lab):
            files = (folder / "predictions.json", *applied_files(folder))
            versions = {lab.name_of(file): version(file) for file in files if file.exists()}
            source, *applied = (own for _, own in versions.values())
            try:
                if not known.issuperset([source, *applied]):
                    _adopt(lab, open_count(folder), None if source in known else source, served)
                now |= versions
            except (InputError, OSError) as error:
                faults.append(explained(error))
        if now != before.files:
            Adopted(files=now).write(path)
    return faults


def newest_first(lab: Laboratory) -> list[Path]:
    """The app's own go by their numbers, which outlast a copy of the folder."""
    files = lab.root.glob("counts/[!.]*/predictions.json")
    folders = [file.parent for file in sorted(files, key=lambda f: (f.stat().st_mtime_ns, f))]
    own = sorted((f for f in folders if _APPS_OWN.fullmatch(f.name)), key=lambda f: natural(f.name))
    return [own.pop() if _APPS_OWN.fullmatch(f.name) else f for f in reversed(folders)]


def _adopt(lab: Laboratory, count: Count, source: str | None, served: set[str]) -> None:
    """Without a `source`, only its decisions are new. `served` are the samples that a newer count
    has covered."""
    parts, groups = CountParts(count), dict(_by_entry(lab, count))
    samples = {sample.path: sample for sample in lab.samples.all()}
    applied = _decisions_on(lab, count, {n: r for own in groups.values() for n, r in own.items()})
    for sample, records in ((samples[p], own) for p, own in groups.items() if p in samples):
        origins = (sample.own_folder / "counts").glob(f"*/{ORIGIN}")
        options = _options_shown(sample, records)
        is_stale = options != sample.record.options or not count.changes.keys().isdisjoint(records)
        if source and sample.id not in served and not (is_stale and counts_of(sample)):
            served.add(sample.id)
            if not any(Origin.read(origin).source == source for origin in origins):
                origin = Origin(
                    model=Path(count.predictions.run).name,
                    options=options,
                    source=source,
                )
                with new_folder(folder := next_count(sample)) as draft:
                    parts.write(records, sample.path, draft, folder)
                    origin.write(draft / ORIGIN)
        if applied and counts_of(sample):
            SampleReview(lab, sample).take_in(applied)
    lab.list_taxa(count.predictions.taxa)


def _by_entry(lab: Laboratory, count: Count) -> Iterator[tuple[Path, Records]]:
    """With the names and files that they have in their samples."""
    homes = lab.samples.folder, Path(count.predictions.folder).parent.parent / "samples"
    groups: dict[tuple[str, bool], Records] = {}
    for record in count.predictions.records:
        if isinstance(record, LeftOutRecord) and record.reason == ADDED:
            continue
        paths = [Path(os.path.normpath(path)) for path in record.image_files.paths]
        if home := next(filter(paths[0].is_relative_to, homes), None):
            name = paths[0].relative_to(home).parts[0]
            paths = [homes[0] / p.relative_to(home) if p.is_relative_to(home) else p for p in paths]
        else:
            name = record.name.split("/")[0] if "/" in record.name else "all images"
        own = {"name": record.name.removeprefix(f"{name}/"), "files": list(map(escaped, paths))}
        groups.setdefault((name, not home), {})[record.name] = record.model_copy(update=own)
    for (name, is_elsewhere), records in groups.items():
        entry = lab.samples.folder / name
        if is_elsewhere and count.changes.keys().isdisjoint(records):
            entry, records = _copied_in(lab, name, records)
        files = [path for record in records.values() for path in record.image_files.paths]
        copied = {r.same_as for r in records.values() if isinstance(r, LeftOutRecord)} - {""}
        # A sample that shares a field with another has no count of its own here.
        if all(file.is_relative_to(entry) for file in files) and copied <= records.keys():
            yield entry, {n: r if n in count.changes else _stamped(r) for n, r in records.items()}


def _copied_in(lab: Laboratory, name: str, records: Records) -> tuple[Path, Records]:
    """Images from elsewhere become a sample, unless the one of that name has them already."""
    places = {
        file: PurePosixPath(record.name).with_name(file.name)
        for record in records.values()
        for file in record.image_files.paths
    }

    def has_them(entry: Path) -> bool:
        copies = {file: entry / place for file, place in places.items()}
        return all(
            c.is_file() and sampled_digest([c]) == sampled_digest([f]) for f, c in copies.items()
        )

    alike = [e for e in lab.entries("samples") if e.name == name or e.name.startswith(f"{name} (")]
    if not (entry := next(filter(has_them, alike), None)):
        entry = lab.samples.folder / lab.samples.unused_name(name)
        with new_folder(entry) as draft:
            for file, place in places.items():
                target = lab.inside(f"samples/{entry.name}/{place}", "samples")
                with replacing(draft / target.relative_to(entry)) as copy:
                    shutil.copy2(file, copy)
    files = {
        n: [escaped(entry / places[f]) for f in r.image_files.paths] for n, r in records.items()
    }
    return entry, {n: r.model_copy(update={"files": files[n]}) for n, r in records.items()}


def _stamped(record: FileRecord) -> FileRecord:
    """So that its files need not be read again to tell that they are unchanged."""
    if not all(path.exists() for path in record.image_files.paths):
        return record
    own = record.digest or sampled_digest(record.image_files.paths)
    return record.model_copy(update={"stamp": stamp_of(record.image_files.paths), "digest": own})


def _options_shown(sample: Sample, records: Records) -> CountOptions:
    """The sample's, less those that the count can be seen to lack. It is stale without them."""
    options = sample.record.options.model_copy()
    images = [r for r in records.values() if isinstance(r, ImageRecord) and not r.problem]
    if (objective := options.objective) and not all(
        math.isclose(image.microns_per_pixel or 0, objective.microns_per_pixel) for image in images
    ):
        options.objective = None
    if all(len(image.files) == 1 for image in images):
        options.stack_pattern = None
    return options


def _decisions_on(lab: Laboratory, count: Count, records: Records) -> list[Decision]:
    """Those that `report` has applied, in a form that holds in a part of the count too.

    The first release kept no digests of images, and its check of an image confirms no grain singly.
    """
    applied = applied_decisions(count.folder)
    has_digests = all(image.digest or image.problem for image in count.predictions.images)
    if has_digests and not any(decision.verdict == "checked" for decision in applied):
        return applied
    if not has_digests and lab.journal.path.exists():
        applied += read_decisions(lab.journal.path)
    review_set = load_predictions(count.folder).review_set
    own = [decision for decision in applied if decision.review_digest == review_set.digest]
    for number, answer in outcome_of(review_set, merged([own])).answers.items():
        if answer.taxon and not answer.is_settled and not answer.time:
            place = {"image": review_set.items[number].image, "about": str(number)}
            verdict = {"verdict": "grain", "box": answer.box, "taxon": answer.taxon, "seen": True}
            made = {"id": f"checked {review_set.digest} {number}", "time": 0}
            own.append(
                Decision.model_validate(made | {"count": review_set.digest} | place | verdict)
            )
    digests = {name: record.digest for name, record in records.items()}
    own = [
        d.model_copy(update={"image_digest": digests[d.image]}) for d in own if d.image in digests
    ]
    return merged([applied, own])
