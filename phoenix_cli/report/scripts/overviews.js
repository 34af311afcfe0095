// The first pictures of a dose series, a screen, a compendium and single cells.

/** A comparison as a row's label. A control that all of them share goes without saying. */
function comparisonLabels(names) {
  const found = names.map((name) => data.comparisons.find((each) => each.name === name));
  const [, control] = found[0].arms;
  const shared = control !== null && found.every(({ arms }) => arms[1] === control);
  const labels = found.map(({ name, arms: [target] }) =>
    linked(short(shared ? data.arms.name[target] : name, 34), comparisonAddress(name)),
  );
  return { found, labels, against: shared ? data.arms.name[control] : "its control" };
}

function doseChart(parent, series, about, genes, changes, unit, errors) {
  const { doses } = series;
  const dash = (gene) => (errors && !series.called.includes(gene) ? "dot" : "line");
  const key = genes.map((gene, n) => {
    const [colour, mark] = [data.colours.many[n], dash(gene)];
    return { name: nameOf(gene), colour, mark, group: colour };
  });
  const traces = key.map(({ name, colour: color, mark }, n) => ({
    y: [0, ...changes[n]],
    mode: "lines+markers",
    line: { color, dash: mark === "dot" ? "dot" : "solid" },
    error_y: errors && { array: [0, ...errors[n].map((se) => 2 * se)], width: 0, thickness: 1 },
    legendgroup: color,
    customdata: doses.map(() => geneAddress(genes[n])),
    ...hover([0, ...changes[n]].map((size, m) => `${name} at ${doses[m]}: ${signed(size)}`)),
  }));
  figure(parent, { ...about, key }, traces, {
    height: 230,
    xaxis: titled(series.axis, labelled(doses.map(String))),
    yaxis: titled(unit, ZERO_LINE),
  });
}

function doseResponses(series) {
  const regulators = (parent) => {
    const title = `Regulators by dose of ${series.name}`;
    const caption =
      "Against the control, with two standard errors. Dotted ones rank high, but are no drivers.";
    const about = { title, caption, caveat: data.caveats.network };
    const { regulators, activity, errors } = series;
    doseChart(parent, series, about, regulators, activity, "Change in activity", errors);
  };
  const genes = (parent) => {
    const title = `Genes by dose of ${series.name}`;
    const about = { title, caption: "The first genes at the highest dose, against the control." };
    doseChart(parent, series, about, series.genes, series.changes, data.units.change);
  };
  return [series.regulators.length && regulators, series.genes.length && genes];
}

/** Comparisons by genes or regulators, beside the number of genes that differ in each. */
function responseMap(parent, { comparisons, genes, changes }, about, unit) {
  const { found, labels, against } = comparisonLabels(comparisons);
  const texts = found.map(({ name }, row) =>
    genes.map((gene, n) => `${nameOf(gene)}, ${name}: ${signed(changes[row][n])}`),
  );
  const addresses = found.map(({ name }) => genes.map(() => comparisonAddress(name)));
  const counts = found.map(({ tested, higher, lower }) => (tested ? higher + lower : null));
  const bars = {
    type: "bar",
    orientation: "h",
    x: counts,
    xaxis: "x2",
    marker: { color: "#bbb" },
    text: counts.map((count) => (count === null ? "" : whole(count))),
    textposition: "outside",
    constraintext: "none",
    textfont: { size: 11 },
    customdata: comparisons.map(comparisonAddress),
    hoverinfo: "none",
  };
  const tested = counts.some((count) => count !== null);
  const first = found.length < data.comparisons.length ? `These are ${found.length} of them.` : "";
  const caption = `Each arm is set against ${against}. ${first} ${about.caption}`;
  const top = { side: "top", showgrid: false, showline: false };
  const range = [0, 1.6 * Math.max(...counts, 1)];
  const traces = [heatTrace(changes, texts, addresses, unit), ...(tested ? [bars] : [])];
  figure(parent, { ...about, caption }, traces, {
    height: 100 + 16 * Math.max(found.length, 12),
    xaxis: labelled(
      genes.map((gene) => geneLabel(gene, 12)),
      { ...top, domain: [tested ? 0.15 : 0, 1], tickangle: -90, tickfont: { size: 11 } },
    ),
    xaxis2: {
      ...{ ...top, domain: [0, 0.14], range, zeroline: false, showticklabels: false },
      title: { text: "Genes that<br>differ", font: { size: 12 } },
    },
    yaxis: { ...rowAxis(labels), tickfont: { size: 12 }, anchor: tested ? "x2" : "x" },
  });
}

function geneMap(parent) {
  const about = { title: "What each perturbation does", caption: "Columns are their first genes." };
  responseMap(parent, data.overview.genes, about, data.units.change);
}

function driverMap(parent) {
  const caption = "A regulator has a colour where it is a driver.";
  const about = { title: "The drivers of each comparison", caption, caveat: data.caveats.network };
  responseMap(parent, data.overview.drivers, about, "Change in activity");
}

function extremes(parent) {
  const { genes, arms, times, values, furthest } = data.overview.extremes;
  const place = (n) => (times[n] === STEADY ? arms[n] : `${arms[n]}, ${when(times[n])}`);
  const traces = genes.map((gene, row) => ({
    x: values[row],
    y: values[row].map((_, n) => row + (n === furthest[row] ? 0 : 0.5 * jitter(n))),
    mode: "markers",
    marker: {
      color: values[row].map((value, n) => (n === furthest[row] ? colourOf(value) : GREY)),
      size: values[row].map((_, n) => (n === furthest[row] ? 10 : 5)),
      opacity: 0.8,
      line: { width: 0 },
    },
    customdata: values[row].map(() => geneAddress(gene)),
    ...hover(values[row].map((value, n) => `${nameOf(gene)} in ${place(n)}: ${signed(value)}`)),
  }));
  const rows = rowAxis(genes.map((gene) => geneLabel(gene)));
  const beside = rowAxis(furthest.map((n) => short(place(n), 30)));
  const key = [
    { name: "an arm", colour: GREY },
    { name: "the arm named at the right: most active", colour: UP },
    { name: "or least", colour: DOWN },
  ];
  const title = "Where each regulator stands out";
  const caption = "The regulators that explain most variation. The arm named is never its own mutant.";
  const about = { title, caption, key, caveat: data.caveats.network };
  figure(parent, about, [...traces, { x: [], y: [], yaxis: "y2" }], {
    height: 60 + 24 * genes.length,
    xaxis: titled("Activity, less its median", ZERO_LINE),
    yaxis: rows,
    yaxis2: { ...beside, overlaying: "y", side: "right", automargin: true, zeroline: false },
  });
}

function flow(parent) {
  const { x, y, group, groups, time, embedding, arrows: steps } = data.flow;
  const cells = (rows, marker, more) => ({
    ...{ x: pick(x, rows), y: pick(y, rows), mode: "markers", hoverinfo: "skip", ...more },
    marker: { ...marker, size: 5, opacity: 0.5 },
  });
  const key = (groups ?? []).map((each) => ({ ...each, group: each.colour }));
  const colorbar = time && { title: { text: plain(data.units.time), side: "right" }, thickness: 12 };
  const inGroup = (number) => where(group, (each) => each === number);
  const layers = group
    ? [
        cells(inGroup(-1), { color: GREY }),
        ...key.map(({ colour }, n) => cells(inGroup(n), { color: colour }, { legendgroup: colour })),
      ]
    : [cells([...x.keys()], { color: time ?? GREY, colorscale: "Viridis", colorbar })];
  const paths = steps.x.map((from, n) => [
    [from, steps.y[n]],
    [from + steps.dx[n], steps.y[n] + steps.dy[n]],
  ]);
  const axis = (n) => titled(`${embedding} ${n}`, { showticklabels: false, showgrid: false });
  const caption = "Arrows show where the model moves the cells around them.";
  const about = { title: "Where the cells go", caption, key, caveat: data.caveats.forecasts };
  const layout = { height: 420, xaxis: axis(1), yaxis: axis(2) };
  figure(parent, about, [...layers, arrows(paths, 1, INK)], layout);
}

function fates(parent) {
  const { regulators, groups, shares, changes } = data.fates;
  const z = changes.map((row) => row.map((value) => 100 * value));
  const labels = groups.map((name, n) => `${short(name, 16)} ${Math.round(100 * shares[n])}%`);
  const texts = z.map((row, n) =>
    row.map((value, m) => `${nameOf(regulators[n])} knock-out, ${groups[m]}: ${signed(value)}`),
  );
  const trace = heatTrace(z, texts, null, "Change (percentage points)", 2);
  trace.text = z.map((row) => row.map((size) => (Math.abs(size) < 0.3 ? "" : signed(+size.toFixed(1)))));
  trace.texttemplate = "%{text}";
  const caption = "The predicted change in each group's share, which stands beside its name.";
  const about = { title: "Fates after a knock-out", caption, caveat: data.caveats.perturbations };
  const xaxis = labelled(labels, { tickfont: { size: 11 } });
  geneHeatmap(parent, about, regulators, [trace], { xaxis, extra: 90 });
}

function fateTable(parent) {
  const rows = data.fates.table;
  const points = (shares) => shares.map((share) => share && +(100 * share).toPrecision(4));
  const note =
    "Changes are in percentage points, with a 95% interval. mRNA specificity is the simple " +
    "alternative: Welch's t of the regulator's gene, in that group against the other cells.";
  parent.append(
    table({ title: "Knock-outs and fates", note }, [
      geneColumn("Knock-out", rows.regulator),
      textColumn("Group", rows.group),
      changeColumn("Change", points(rows.change)),
      numberColumn("Lower", points(rows.lower), signed),
      numberColumn("Upper", points(rows.upper), signed),
      numberColumn("Share after it", rows.share, percent),
      numberColumn("mRNA specificity", rows.mrna_specificity, rounded),
    ]),
  );
}

/** Return a step for each picture. */
function overview(parent) {
  const { doses, genes, drivers, extremes: spread } = data.overview;
  const rows = [
    ["pair", data.flow && flow, data.fates && fates],
    ["wide", spread && extremes, genes && geneMap, drivers && driverMap],
    ...doses.map((series) => ["pair", ...doseResponses(series)]),
  ];
  return rows.flatMap(([className, ...given]) => {
    const pictures = given.filter(Boolean);
    return places(parent, className, pictures.length).map((spot, n) => () => pictures[n](spot));
  });
}
