// The search box, and the card of one gene or regulator.

const SUGGESTIONS = 12;
const UNSIGNED = "Nothing fixes the sign of this activity: it may be the reverse.";
const ABSENT =
  "This page does not hold its values. " +
  "Make one that does with phoenix report --expression and --genes.";
const [search, matches, card] = ["search", "matches", "card"].map(byId);
let spellings;

/** Whole names come first, then those that start with the text, then those that hold it. */
function find(text) {
  spellings ??= [
    ...data.names.flatMap((name, gene) =>
      [name, ...(data.aliases[gene] ?? [])].map((each) => ({ name: each, gene })),
    ),
    ...data.dropped.flatMap(([reason, names]) => names.map((name) => ({ name, reason }))),
  ].map((entry) => ({ ...entry, lower: entry.name.toLowerCase() }));
  const rank = ({ lower, reason }) =>
    lower === text ? 0 : (lower.startsWith(text) ? 1 : 3) + (reason ? 1 : 0);
  return spellings
    .filter(({ lower }) => lower.includes(text))
    .sort((a, b) => rank(a) - rank(b) || a.lower.length - b.lower.length)
    .slice(0, SUGGESTIONS);
}

function suggestion({ name, gene, reason }) {
  if (reason) return element("p", "quiet", `${name} was not fitted: ${reason}`);
  const button = geneButton(gene);
  if (name !== nameOf(gene)) button.append(element("span", "quiet", ` ${name}`));
  if (data.regulators.includes(gene)) button.append(element("span", "quiet", " regulator"));
  return button;
}

function suggest() {
  const text = search.value.trim().toLowerCase();
  const found = text ? find(text).map(suggestion) : [];
  matches.replaceChildren(...found);
  if (text && !found.length) matches.append(element("p", "quiet", "No gene has such a name."));
}

const EFFECTS = { 1: ["up", "activates"], "-1": ["down", "represses"], 0: ["", "not known"] };

function edgeTable(rows, end) {
  const { edges } = data;
  const columns = {
    [end === "source" ? "Regulator" : "Target"]: (n) => geneButton(edges[end][n]),
    Effect: (n) => element("span", ...EFFECTS[Math.sign(edges.weight[n])]),
    [edges.probabilities ? "#Probability" : "#Score"]: (n) => edges.score[n].toFixed(2),
  };
  if (edges.prior) columns["In the prior"] = (n) => (edges.listed[n] ? "yes" : "new");
  return table(rows, columns);
}

function edgeColumn(gene, title, own, other) {
  const rows = where(data.edges[own], (each) => each === gene);
  const none = element("p", "quiet", data.edges.whole ? "None is probable." : "None on this page.");
  const heading = element("h3", "", `${title} (${whole(rows.length)})`);
  return element("div", other, heading, rows.length ? edgeTable(rows, other) : none);
}

function lookUp(gene) {
  const body = byId("card-body");
  const regulates = data.regulators.includes(gene);
  const add = (tag, className, ...children) =>
    body.appendChild(element(tag, className, ...children));
  const warn = (about) => data.caveats[about] && add("p", "caveat", data.caveats[about]);
  for (const old of body.querySelectorAll(".chart")) Plotly.purge(old);
  body.replaceChildren();
  matches.replaceChildren();
  const others = [data.names[gene], ...(data.aliases[gene] ?? [])].filter(
    (n) => n !== nameOf(gene),
  );
  const notes = [...others, regulates && "candidate regulator"].filter(Boolean).join(", ");
  byId("card-name").replaceChildren(nameOf(gene), " ", element("span", "quiet", notes));
  if (!card.open) card.showModal();
  card.scrollTop = 0;

  add("h3", "", "Expression");
  if (gene >= data.measured) {
    add("p", "quiet", "Its mRNA was not measured. Its activity is read from its targets.");
  } else if (drawExpression(add("div", "", legend(onCourse(data.tracks))), gene)) {
    add("p", "quiet", byId("about-expression").textContent);
    warn("forecasts");
  } else {
    body.lastChild.replaceWith(element("p", "quiet", ABSENT));
  }
  if (rowOf(data.activity?.values, gene)) {
    add("h3", "", "Activity");
    drawActivity(add("div", "", legend(onCourse(data.activity.tracks))), gene);
    add("p", "quiet", byId("about-activity").textContent);
    if (data.activity.unsigned.includes(gene)) add("p", "caveat", UNSIGNED);
  }
  const columns = add("div", "pair");
  if (gene < data.measured) columns.append(edgeColumn(gene, "Its regulators", "target", "source"));
  if (regulates) columns.append(edgeColumn(gene, "Its targets", "source", "target"));
  warn("network");
  const knockout = data.knockouts?.rows.find((row) => row.regulator === gene);
  if (knockout) {
    add("h3", "", `Its predicted knock-out ${data.knockouts.about}`);
    warn("perturbations");
    knockoutChart(body, knockout);
  }
}

function knockoutChart(parent, { genes, change: sizes, lower, upper }) {
  const order = where(sizes, () => true).sort((a, b) => sizes[b] - sizes[a]);
  const bars = {
    type: "bar",
    y: pick(sizes, order),
    customdata: pick(genes, order),
    marker: { color: order.map((n) => (sizes[n] > 0 ? UP : DOWN)) },
    error_y: {
      array: order.map((n) => upper[n] - sizes[n]),
      arrayminus: order.map((n) => sizes[n] - lower[n]),
      width: 0,
      color: INK,
    },
    ...hover(order.map((n) => `${nameOf(genes[n])}: ${signed(sizes[n])}`)),
  };
  const xaxis = named(
    pick(genes, order).map(nameOf),
    titled("Largest changes, with 95% intervals"),
  );
  chart(parent, 280, [bars], { xaxis, yaxis: titled(data.units.change) });
}

search.addEventListener("input", suggest);
search.addEventListener("focus", suggest);
search.parentElement.addEventListener("keydown", (event) => {
  const stops = [search, ...matches.querySelectorAll("button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(event.target) + step]?.focus();
  else if (event.key === "Enter" && event.target === search) stops[1]?.click();
  else return;
  event.preventDefault();
});
card.addEventListener("close", () => matches.replaceChildren());
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-gene]");
  if (button) lookUp(Number(button.dataset.gene));
  else if (target === card || target.id === "close") card.close();
  else if (target !== search) matches.replaceChildren();
});
