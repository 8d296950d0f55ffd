// The selected grains. `focus` is the one that is shown from near, and that the arrows move from.

export class Selection {
  grains = new Set();
  focus = null;
  isInImage = false; // A grain that was clicked in the image keeps the image in sight.
  #anchor = null; // where a range begins

  set(grains, isInImage = false) {
    this.grains = new Set(grains.filter(Boolean));
    this.focus = this.#anchor = grains[0] ?? null;
    this.isInImage = isInImage;
  }

  toggle(grain) {
    if (!this.grains.delete(grain)) this.grains.add(grain);
    this.focus = this.#anchor = this.grains.has(grain) ? grain : ([...this.grains].at(-1) ?? null);
  }

  extendTo(grain, cards) {
    const [from, to] = [cards.indexOf(this.#anchor), cards.indexOf(grain)];
    if (from < 0) return this.set([grain]);
    this.grains = new Set(cards.grains.slice(Math.min(from, to), Math.max(from, to) + 1));
    [this.focus, this.isInImage] = [grain, false];
  }
}
