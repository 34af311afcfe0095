// The page's data, as report/packing.py packs it, and how names and numbers are written.

const MISSING = 255;
const STEADY = 1e308;

const byId = (id) => document.getElementById(id);

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return bytes;
}

const zipped = new Blob([bytesOf(byId("data").textContent)]).stream();
const data = await new Response(zipped.pipeThrough(new DecompressionStream("gzip"))).json();
const { up: UP, down: DOWN, grey: GREY, ink: INK } = data.colours;

/** A gene's row of a matrix that holds one byte per value, or null if it was left out. */
function rowOf(matrix, gene) {
  const row = matrix ? matrix.genes.indexOf(gene) : -1;
  if (row < 0) return null;
  const step = matrix.range[row] / (MISSING - 1);
  return Array.from(bytesOf(matrix.rows[row]), (byte) =>
    byte === MISSING ? null : matrix.low[row] + byte * step,
  );
}

const nameOf = (gene) => data.aliases[gene]?.[0] ?? data.names[gene];
const where = (list, test) => [...list.keys()].filter((n) => test(list[n], n));
const pick = (list, places) => places.map((place) => list[place]);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** At most `count` of a list, evenly spaced and with both its ends. */
function thinned(list, count) {
  if (list.length <= count) return list;
  const step = (list.length - 1) / (count - 1);
  return Array.from({ length: count }, (_, n) => list[Math.round(n * step)]);
}

// Numbers have a plain hyphen, which a spreadsheet takes for a minus sign.
const rounded = (number, digits = 2) =>
  Number.isFinite(number) ? String(+number.toPrecision(digits)) : "";
const signed = (number) => (number > 0 ? "+" : "") + rounded(number);
const percent = (share) => (share > 0 && share < 5e-4 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const probability = (number) =>
  number && number < 1e-3 ? number.toExponential(0) : rounded(number);

function when(time) {
  if (time === STEADY) return "steady state";
  if (time === null) return "";
  return data.units.unit ? `${rounded(time, 3)} ${data.units.unit}` : `time ${rounded(time, 3)}`;
}

/** Children are added as text or as elements, never as markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(text, label, onclick) {
  return Object.assign(element("button", "", text), { title: label, ariaLabel: label, onclick });
}
