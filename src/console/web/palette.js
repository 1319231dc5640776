const COLOURS = 6;

/** Which models are charted, each in a colour that it keeps: the busiest, until the user chooses. */
export class Palette {
  colours = new Map();
  chosen = false;

  follow(volume) {
    if (this.chosen) return;
    // One that is shown stays until another is clearly busier, so that lines do not flicker.
    const weight = (name) => volume.get(name) * (this.colours.has(name) ? 1.25 : 1);
    const busiest = [...volume.keys()].sort((a, b) => weight(b) - weight(a)).slice(0, COLOURS);
    for (const name of this.colours.keys()) {
      if (!busiest.includes(name)) this.colours.delete(name);
    }
    for (const name of busiest) this.#add(name);
  }

  /** With no colour left, the model that was added first makes room. */
  toggle(name) {
    this.chosen = true;
    if (this.colours.delete(name)) return;
    if (this.colours.size === COLOURS) this.colours.delete(this.colours.keys().next().value);
    this.#add(name);
  }

  classOf(name) {
    return this.colours.has(name) ? `series-${this.colours.get(name)}` : "uncharted";
  }

  #add(name) {
    if (this.colours.has(name)) return;
    const taken = new Set(this.colours.values());
    this.colours.set(name, [...Array(COLOURS).keys()].find((colour) => !taken.has(colour)));
  }
}
