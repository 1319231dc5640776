// The last minutes of traffic, and the figures that are drawn from them.

const KEPT_MS = 300_000;
const SMOOTHING_MS = 10_000;
const LONGEST_STEP_MS = 5000; // Samples further apart are not joined by a line.

/** Counts over some seconds. A row is [requests, failed, prompt tokens, cached tokens, ...buckets]. */
class Tally {
  constructor(bounds) {
    this.bounds = bounds;
    this.counts = new Array(bounds.length + 5).fill(0);
    this.seconds = 0;
  }

  add(row = [], sign = 1) {
    for (let i = 0; i < row.length; i++) this.counts[i] += sign * row[i];
  }

  get requests() {
    return this.counts[0];
  }

  get failed() {
    return this.counts[1];
  }

  get rate() {
    return this.requests / this.seconds;
  }

  get cacheHits() {
    return this.counts[3] / this.counts[2];
  }

  /** Interpolated within its bucket, as Prometheus does. */
  firstToken(percentile) {
    const buckets = this.counts.slice(4);
    let rank = (buckets.reduce((sum, count) => sum + count) * percentile) / 100;
    if (rank === 0) return NaN;
    for (const [i, upper] of this.bounds.entries()) {
      const lower = this.bounds[i - 1] ?? 0;
      if (rank <= buckets[i]) return lower + ((upper - lower) * rank) / buckets[i];
      rank -= buckets[i];
    }
    return this.bounds.at(-1);
  }
}

export class Traffic {
  bounds = [];
  routers = [];
  samples = [];
  /** Requests in all the samples, for each model that they name. */
  volume = new Map();

  get latest() {
    return this.samples.at(-1)?.time ?? 0;
  }

  /** How many milliseconds the charts cover. */
  get span() {
    const held = this.latest - (this.samples[0]?.time ?? 0);
    return [60_000, 120_000, 180_000].find((span) => held <= span) ?? KEPT_MS;
  }

  absorb(page) {
    this.bounds = page.bounds;
    this.routers = page.routers;
    for (const { time, seconds, models } of page.samples) {
      const all = new Tally(this.bounds);
      for (const row of Object.values(models)) all.add(row);
      this.samples.push({ time, seconds, models: new Map(Object.entries(models)), all: all.counts });
    }
    this.samples = this.since(KEPT_MS);
    this.volume.clear();
    for (const sample of this.samples) {
      for (const [name, row] of sample.models) this.volume.set(name, (this.volume.get(name) ?? 0) + row[0]);
    }
  }

  since(ms) {
    return this.samples.filter((sample) => sample.time > this.latest - ms);
  }

  /** One model's tally, or with a null name that of all. */
  tally(name, samples = this.since(SMOOTHING_MS)) {
    const tally = new Tally(this.bounds);
    for (const sample of samples) {
      tally.add(name === null ? sample.all : sample.models.get(name));
      tally.seconds += sample.seconds;
    }
    return tally;
  }

  /** For each sample, `measure` of the ten seconds that end with it. */
  series(name, measure) {
    const tally = new Tally(this.bounds);
    let first = 0;
    return this.samples.map((sample, i) => {
      tally.add(sample.models.get(name));
      tally.seconds += sample.seconds;
      for (; this.samples[first].time <= sample.time - SMOOTHING_MS; first++) {
        tally.add(this.samples[first].models.get(name), -1);
        tally.seconds -= this.samples[first].seconds;
      }
      const joined = sample.time - this.samples[i - 1]?.time < LONGEST_STEP_MS;
      return { time: sample.time, value: measure(tally), joined };
    });
  }
}
