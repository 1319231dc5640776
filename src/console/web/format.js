// Figures as text. One that is not known, such as the mean of nothing, is NaN and becomes a dash.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const brief = formatter({ maximumSignificantDigits: 3 });
const known = (format) => (value) => (Number.isFinite(value) ? format(value) : "–");

export const count = known(whole);
export const figure = known(brief);
export const rate = known((value) => (value >= 100 ? whole(value) : value.toFixed(value && value < 1 ? 2 : 1)));
export const percent = known((share) => `${whole(share * 100)}%`);
export const seconds = known((value) => (value < 1 ? `${whole(value * 1000)} ms` : `${brief(value)} s`));
export const score = known((value) => (Math.abs(value) < 100 ? value.toFixed(3) : whole(value)));

export const plural = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const fullName = (namespace, name) => (namespace ? `${namespace}::${name}` : name);
export const modelLabel = (name) => name || "(no known model)";
