// Deciding, undoing and redoing. Each of them only adds decisions.

const verdictsOf = (target) => target.active.map(({ verdict, taxon = "", box, seen }) => ({ verdict, taxon, box, seen }));
const textOf = (verdicts) => verdicts.map(({ verdict, taxon = "", box, seen }) => [verdict, taxon, box, seen].join()).join("\n");

export class History {
  undoable = [];
  redoable = [];

  /** `save` takes the decisions as they are made. */
  constructor(review, save) {
    Object.assign(this, { review, save });
  }

  /** `changes` are pairs of a grain or a part, and its verdict or null for none. */
  decide(changes) {
    const step = changes.map(([target, verdict]) => ({ target, before: verdictsOf(target), after: verdict ? [verdict] : [] }));
    const made = this.#take(step.filter(({ before, after }) => textOf(before) !== textOf(after)));
    if (!made.length) return;
    this.undoable.push(made);
    this.redoable = [];
  }

  /** These two return what they have changed. */
  undo = () => this.#reverse(this.undoable, this.redoable);
  redo = () => this.#reverse(this.redoable, this.undoable);

  /** What another tab has decided since is left as it is. */
  #reverse(from, to) {
    const step = (from.pop() ?? []).filter(({ target, after }) => textOf(verdictsOf(target)) === textOf(after));
    const made = this.#take(step.map(({ target, before, after }) => ({ target, before: after, after: before })));
    if (made.length) to.push(made);
    return made.map(({ target }) => target);
  }

  #take(step) {
    if (step.length) this.save(this.review.merge(step.flatMap(({ target, after }) => this.review.restate(target, after))));
    return step;
  }
}
