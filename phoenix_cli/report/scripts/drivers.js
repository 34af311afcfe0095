// The pictures of one comparison's drivers. Each takes a place and the comparison.

const MOST_DOTS = 300; // in one row of targets
const MOST_INDUCED = 4; // below one driver, beside the drivers that it induces
const CASCADE_ROWS = 14;

/** The regulators' table as a list of rows, for these genes. */
function rowsOf({ regulators }, genes) {
  const at = (row) => Object.entries(regulators).map(([key, values]) => [key, values[row]]);
  return genes.map((gene) => Object.fromEntries(at(regulators.gene.indexOf(gene))));
}

const isTimed = ({ courses }) => courses.times.length > 1;
const driverLabel = (row) => geneLabel(row.gene, 14) + (row.sign_from === "none" ? "*" : "");
const driverHeight = (rows) => 70 + 30 * Math.max(rows.length, 7);

function aboutDrivers(comparison, heading, caption, key) {
  const loose = rowsOf(comparison, comparison.drawn).some((row) => row.sign_from === "none");
  const untested = comparison.tested ? "" : "There are no replicates to test this.";
  const caveat = [untested, loose && `* ${data.caveats.sign}`, data.caveats.network];
  const title = `${heading}: ${comparison.name}`;
  return { title, heading, caption, key, caveat: caveat.filter(Boolean).join(" ") };
}

function activityAndMrna(parent, comparison) {
  const rows = rowsOf(comparison, comparison.drawn);
  const of = (key) => rows.map((row) => row[key]);
  const shared = { y: [...rows.keys()], customdata: of("gene").map(geneAddress) };
  const told = (what, key, write) =>
    hover(rows.map((row) => `${nameOf(row.gene)}, ${what}: ${write(row[key])}`));
  const bars = { ...shared, type: "bar", orientation: "h", width: rows.length > 4 ? 0.6 : 0.4 };
  const activity = {
    ...bars,
    x: of("activity_change"),
    marker: { color: of("activity_change").map(colourOf), opacity: 0.75 },
    error_x: { array: of("activity_se").map((se) => 2 * se), width: 0, color: GREY },
    ...told("activity", "activity_change", signed),
  };
  const mrna = {
    ...shared,
    x: of("mrna_change"),
    mode: "markers",
    marker: { symbol: "diamond", size: 10, color: INK, line: { color: "#fff", width: 1 } },
    ...told("mRNA", "mrna_change", signed),
  };
  const share = {
    ...bars,
    x: of("share"),
    xaxis: "x2",
    marker: { color: "#ccc" },
    text: of("share").map(percent).map(plain),
    textposition: "outside",
    constraintext: "none",
    cliponaxis: false,
    ...told("share", "share", percent),
  };
  const key = [
    { name: "more active", colour: UP, mark: "square" },
    { name: "less active", colour: DOWN, mark: "square" },
    { name: "its own mRNA", colour: INK, mark: "diamond" },
  ];
  const caption =
    `Activity is read from the targets${isTimed(comparison) ? ", when it differs most" : ""}; ` +
    "lines are two standard errors. A share is the part of the response that its edges explain.";
  const about = aboutDrivers(comparison, "Activity beside mRNA", caption, key);
  const range = [0, 2.4 * Math.max(...of("share"), 1e-3)];
  figure(parent, about, [activity, mrna, share], {
    height: driverHeight(rows),
    xaxis: titled(data.units.change, { domain: [0, 0.7], ...ZERO_LINE }),
    xaxis2: titled("Share", { domain: [0.75, 1], range, showticklabels: false, showgrid: false }),
    yaxis: rowAxis(rows.map(driverLabel)),
  });
}

function timing(parent, comparison) {
  const { times, activity } = comparison.courses;
  const all = rowsOf(comparison, comparison.drawn);
  const order = [...all.keys()].sort((a, b) => all[a].onset - all[b].onset);
  const rows = pick(all, order);
  const z = order.map((n) => activity[n].map((size) => size / Math.abs(all[n].activity_change)));
  const texts = order.map((n) =>
    times.map((time, m) => `${nameOf(all[n].gene)} at ${when(time)}: ${signed(activity[n][m])}`),
  );
  const addresses = rows.map((row) => times.map(() => geneAddress(row.gene)));
  const onsets = {
    x: rows.map((row) => times.indexOf(row.onset)),
    y: [...rows.keys()],
    mode: "markers",
    marker: { color: INK, size: 9, line: { color: "#fff", width: 1.5 } },
    hoverinfo: "skip",
  };
  const key = [{ name: "first time at half its largest change, or more", colour: INK }];
  const caption = "The change in each driver's activity, as a share of its largest.";
  const about = aboutDrivers(comparison, "When each acts", caption, key);
  figure(parent, about, [heatTrace(z, texts, addresses, "Relative change", 1), onsets], {
    height: driverHeight(rows),
    xaxis: titled(data.units.time, {
      ...labelled(timeLabels(times, 8)),
      range: [-0.5, times.length - 0.5],
      showgrid: false,
    }),
    yaxis: rowAxis(rows.map(driverLabel)),
  });
}

function timeLabels(times, most) {
  const step = Math.ceil(times.length / most);
  const label = (time) => (time === STEADY ? "steady" : rounded(time, step > 1 ? 2 : 3));
  return times.map((time, n) => (n % step || time === null ? "" : label(time)));
}

/** A small figure: the course of driver number `n`. */
function driverCourse(parent, comparison, n) {
  const [gene, { times, activity, mrna }] = [comparison.drawn[n], comparison.courses];
  const finite = where(times, (time) => time !== STEADY);
  const traces = COURSE_KEY.map(({ name, colour: color, mark }, line) => ({
    x: pick(times, finite),
    y: pick([activity, mrna][line][n], finite),
    mode: "lines+markers",
    line: { color, dash: mark === "dot" ? "dot" : "solid" },
    marker: { size: 4 },
    name,
  }));
  const about = aboutDrivers(comparison, `Activity and mRNA of ${nameOf(gene)}`, "", COURSE_KEY);
  figure(parent, { ...about, heading: geneLink(gene), small: true }, traces, {
    height: 200,
    xaxis: titled(data.units.time),
    yaxis: titled(data.units.change, { rangemode: "tozero", ...ZERO_LINE }),
  });
}

const COURSE_KEY = [
  { name: "activity", colour: data.colours.many[1], mark: "line" },
  { name: "its own mRNA", colour: INK, mark: "dot" },
];

function targetsAmongGenes(parent, comparison) {
  const { gene: genes, change } = comparison.genes;
  const changes = new Map(genes.map((gene, n) => [gene, change[n]]));
  const rows = rowsOf(comparison, comparison.drawn);
  const lanes = rows.flatMap((row, n) => {
    const { targets, signs } = data.regulons[row.gene];
    const kinds = [1, 0, -1].filter((sign) => signs.includes(sign));
    return kinds.map((sign, lane) => ({
      members: targets.filter((_, m) => signs[m] === sign),
      y: n + 1 + (0.8 * (lane + 0.5)) / kinds.length - 0.4,
      width: 0.6 / kinds.length,
      colour: sign ? colourOf(sign) : INK,
    }));
  });
  const traces = [{ members: genes, y: 0, width: 0.6, colour: GREY }, ...lanes].flatMap((lane) => {
    const known = lane.members.filter((gene) => changes.get(gene) != null);
    const sorted = known.sort((a, b) => changes.get(a) - changes.get(b));
    const drawn = thinned(sorted, MOST_DOTS);
    const average = mean(sorted.map((gene) => changes.get(gene)));
    const dots = {
      x: drawn.map((gene) => changes.get(gene)),
      y: drawn.map((_, n) => lane.y + lane.width * jitter(n)),
      mode: "markers",
      marker: { color: lane.colour, size: 4, opacity: 0.45 },
      customdata: drawn.map(geneAddress),
      ...hover(drawn.map((gene) => `${nameOf(gene)}: ${signed(changes.get(gene))}`)),
    };
    const middle = {
      x: [average, average],
      y: [lane.y - 0.7 * lane.width, lane.y + 0.7 * lane.width],
      mode: "lines",
      line: { color: "#000", width: 2 },
      ...hover(Array(2).fill(`Mean of ${counted(sorted.length, "gene")}: ${signed(average)}`)),
    };
    return [dots, middle].map((trace) => ({ ...trace, legendgroup: lane.colour }));
  });
  const kinds = { activates: UP, represses: DOWN, "sign not known": INK };
  const key = Object.entries(kinds)
    .filter(([, colour]) => lanes.some((lane) => lane.colour === colour))
    .map(([name, colour]) => ({ name, colour, group: colour }));
  const unlisted = rows.some((row) => !data.regulons[row.gene].listed);
  const caption =
    `Dots are the targets that the prior lists${unlisted ? " or, if none, the probable ones" : ""}` +
    `, up to ${MOST_DOTS} of each kind. Black lines are their means.`;
  figure(parent, aboutDrivers(comparison, "Targets among all genes", caption, key), traces, {
    height: driverHeight(rows),
    xaxis: titled(data.units.change, ZERO_LINE),
    yaxis: rowAxis(["All genes", ...rows.map(driverLabel)]),
  });
}

/** Each drawn driver that nothing induces is a root. Return the nodes, with `depth` and `y`. */
function cascadeNodes(comparison) {
  const { gene: genes, induced_by: causes } = comparison.regulators;
  const induced = (cause) => rowsOf(comparison, pick(genes, where(causes, (by) => by === cause)));
  const size = (row) => Math.abs(row.mrna_change);
  const drawn = (row) => comparison.drawn.includes(row.gene);
  const roots = rowsOf(comparison, comparison.drawn).filter(
    (row) => !comparison.drawn.includes(row.induced_by) && causes.includes(row.gene),
  );
  roots.sort((a, b) => a.onset - b.onset);
  const grow = (most) => {
    const nodes = [];
    let leaves = 0;
    const place = (row, depth, parent) => {
      const node = { row, depth, parent };
      const all = drawn(row) ? induced(row.gene).sort((a, b) => size(b) - size(a)) : [];
      const kept = [...all.filter(drawn), ...all.filter((each) => !drawn(each)).slice(0, most)];
      const children = kept.map((child) => place(child, depth + 1, node));
      node.y = children.length ? children[0].y : leaves++;
      nodes.push(node);
      return node;
    };
    for (const root of roots) place(root, 0, null);
    return leaves > CASCADE_ROWS && most > 1 ? grow(most - 1) : nodes;
  };
  return grow(roots.length > 2 ? MOST_INDUCED : 2 * MOST_INDUCED);
}

function cascade(parent, comparison) {
  const nodes = cascadeNodes(comparison);
  const annotations = nodes.map(({ row, depth, y }) => {
    const size = row.called ? row.activity_change : row.mrna_change;
    const shared = { x: depth, y, xanchor: "left", showarrow: false, borderpad: 2, xshift: 3 };
    const text = row.called ? `${driverLabel(row)} ${size > 0 ? "▲" : "▼"}` : geneLabel(row.gene, 14);
    const box = row.called && { bordercolor: colourOf(size), font: { color: colourOf(size) } };
    const mrna = row.called ? "" : ` ${signed(size)}`;
    return { ...shared, text: text + mrna, bgcolor: "#fff", ...box };
  });
  const children = nodes.filter(({ parent }) => parent);
  const trunk = ({ depth, y, parent }) => [
    [parent.depth + 0.05, parent.y],
    [depth - 0.25, parent.y],
    [depth - 0.25, y],
  ];
  const tip = ({ depth, y }) => [
    [depth - 0.25, y],
    [depth, y],
  ];
  const trunks = arrows(children.map(trunk), 0, GREY);
  const effect = ({ row, parent }) => Math.sign(row.mrna_change * parent.row.activity_change);
  const tips = [1, -1].map((sign) =>
    arrows(children.filter((node) => effect(node) === sign).map(tip), sign, colourOf(sign)),
  );
  const key = [
    { name: "activates", colour: UP, mark: "line" },
    { name: "represses", colour: DOWN, mark: "line" },
  ];
  const caption =
    "Each line is an edge that explains the change in a regulator's own gene. Boxes are drivers, " +
    "more or less active. The others, whose activity did not stand out, show their mRNA's change.";
  const [columns, rows] = ["depth", "y"].map((key) => 1 + Math.max(...nodes.map((n) => n[key])));
  figure(parent, aboutDrivers(comparison, "The cascade", caption, key), [trunks, ...tips], {
    height: Math.max(driverHeight(comparison.drawn), 22 * rows),
    xaxis: { visible: false, range: [-0.03, columns], fixedrange: true },
    yaxis: { visible: false, range: [Math.max(rows, 6) - 0.4, -0.6], fixedrange: true },
    annotations,
  });
}
