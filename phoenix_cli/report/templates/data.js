// The page's data, as report/payload.py packs it, and the elements that show names and numbers.

const ARRAYS = { uint8: Uint8Array, int32: Int32Array, float32: Float32Array };
const MISSING = 255;

function unpack(_, value) {
  if (typeof value?.base64 !== "string" || !ARRAYS[value.dtype]) return value;
  const text = atob(value.base64);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new ARRAYS[value.dtype](bytes.buffer);
}

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent, unpack);

/** A gene's row of a matrix that holds one byte per value, or null if it was left out. */
function rowOf(matrix, gene) {
  const row = matrix ? matrix.genes.indexOf(gene) : -1;
  if (row < 0) return null;
  const width = matrix.bytes.length / matrix.genes.length;
  const step = (matrix.high[row] - matrix.low[row]) / (MISSING - 1);
  return Array.from(matrix.bytes.subarray(row * width, (row + 1) * width), (byte) =>
    byte === MISSING ? null : matrix.low[row] + byte * step,
  );
}

const nameOf = (gene) => data.aliases[gene]?.[0] ?? data.names[gene];
const where = (list, test) => Array.from(list, (_, place) => place).filter((n) => test(list[n], n));
const pick = (list, places) => places.map((place) => list[place]);
const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const rounded = (number, digits = 2) =>
  Number.isFinite(number) ? String(+number.toPrecision(digits)).replace("-", "−") : "";
const signed = (number) => (number > 0 ? "+" : "") + rounded(number);
const chance = (number) =>
  number < 1e-30 ? "< 1e-30" : number < 1e-3 ? number.toExponential(0) : rounded(number);

function when(time) {
  if (time === Infinity) return "steady state";
  if (!Number.isFinite(time)) return "";
  return data.units.unit ? `${rounded(time, 3)} ${data.units.unit}` : `time ${rounded(time, 3)}`;
}

/** Children are added as text or as elements, never as markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function geneButton(gene, className = "") {
  const button = element("button", `gene ${className}`, nameOf(gene));
  button.dataset.gene = gene;
  return button;
}

const geneList = (genes, classOf = () => "") =>
  element("span", "genes", ...Array.from(genes, (gene, n) => geneButton(gene, classOf(n))));

const change = (number) => element("span", number > 0 ? "up" : "down", signed(number));

/** `columns` maps a heading to a function of the row. A heading that starts with # is of numbers. */
function table(rows, columns, atOnce = 200) {
  const cells = (tag, content) =>
    Object.entries(columns).map(([heading, value]) =>
      element(tag, heading.startsWith("#") ? "number" : "", content(heading, value)),
    );
  const head = element("tr", "", ...cells("th", (heading) => heading.replace(/^#/, "")));
  const body = element("tbody");
  const more = element("button", "more");
  more.onclick = () => {
    for (const row of rows.slice(body.rows.length, body.rows.length + atOnce)) {
      body.append(element("tr", "", ...cells("td", (_, value) => value(row))));
    }
    more.textContent = `Show more (${whole(rows.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === rows.length;
  };
  more.onclick();
  return element("div", "scroll", element("table", "", element("thead", "", head), body), more);
}
