// The sections below the drivers: samples, activities, the network, knock-outs and checks.

function components(parent) {
  const { points, fit, shares, reach } = data.components;
  const taken = [];
  const told = (set, n) => `${data.tracks[set.track[n]]?.name ?? ""}, ${when(set.time[n])}`;
  const layers = [-1, ...data.tracks.keys()].map((track) => {
    const { colour: color = GREY, course } = data.tracks[track] ?? {};
    const dots = where(data.points.track, (each) => each === track);
    const path = where(
      data.fit.track,
      (each, n) => each === track && (course || data.fit.sampled[n]),
    );
    const marked = where(path, (n, place) => data.fit.sampled[n] && place > 0);
    const timed = course && onCourse(data.tracks).length <= 4 && marked.length <= 8;
    const samples = {
      x: pick(points[0], dots),
      y: pick(points[1], dots),
      mode: "markers",
      marker: { color, size: 9, opacity: track < 0 ? 0.25 : 0.6 },
      ...hover(dots.map((n) => `${data.points.name[n]} (${told(data.points, n)})`)),
    };
    const fitted = {
      x: pick(fit[0], path),
      y: pick(fit[1], path),
      mode: course ? "lines+markers" : "markers",
      line: { color, width: 2 },
      marker: {
        color,
        opacity: 1,
        symbol: course ? "arrow" : "x-thin",
        angleref: course ? "previous" : "up",
        line: { color, width: course ? 0 : 1.5 },
        size: path.map((_, place) => (!course ? 7 : place === path.length - 1 ? 14 : 0)),
      },
      ...hover(path.map((n) => `Fit: ${told(data.fit, n)}`)),
    };
    const times = timed ? apart(pick(path, marked).reverse(), fit, reach, taken) : [];
    const texts = {
      x: pick(fit[0], times),
      y: pick(fit[1], times),
      text: times.map((n) => plain(when(data.fit.time[n]))),
      mode: "text",
      textposition: "top right",
      textfont: { color: INK, size: 12, shadow: "auto" },
      hoverinfo: "skip",
      cliponaxis: false,
    };
    const start = {
      x: fitted.x.slice(0, course ? 1 : 0),
      y: fitted.y.slice(0, course ? 1 : 0),
      mode: "markers",
      marker: { color, symbol: "square", size: 8, line: { color: INK, width: 1 } },
      hoverinfo: "skip",
    };
    return {
      course,
      traces: [samples, fitted, start, texts].map((each) => ({ ...each, legendgroup: color })),
    };
  });
  layers.sort((a, b) => Boolean(a.course) - Boolean(b.course));
  const traces = [0, 1, 2, 3].flatMap((level) => layers.map((layer) => layer.traces[level]));
  const others = data.tracks.some((track) => track.colour === GREY);
  const coloured = data.tracks.filter((track) => track.colour !== GREY);
  const key = trackKey([...coloured, ...(others ? [{ name: "other arms", colour: GREY }] : [])]);
  const about = { title: "Principal components", caption: parent.dataset.caption, key };
  const [xaxis, yaxis] = shares.map((share, n) =>
    titled(`Component ${n + 1} (${Math.round(100 * share)}% of the variance)`),
  );
  const margin = { l: 10, r: 40, t: 20, b: 10 };
  figure(parent, about, traces, { height: 460, xaxis, yaxis, margin });
}

function activityMap(parent) {
  const { tracks, track, time, values, leading } = data.activity;
  const timed = new Set(time).size > 1;
  const byCourse = tracks.length <= 6 && onCourse(tracks).length === tracks.length;
  // A column of null leaves a gap between two conditions.
  const columns = [...tracks.keys()].flatMap((number) => {
    const own = where(track, (each) => each === number).sort((a, b) => time[a] - time[b]);
    const parted = number && (tracks[number].course || tracks[number - 1].course);
    return parted ? [null, ...own] : own;
  });
  const z = leading.map((gene) => {
    const row = rowOf(values, gene);
    const mean = row.reduce((sum, value) => sum + value) / row.length;
    return columns.map((n) => (n === null ? null : row[n] - mean));
  });
  const names = columns.map((n) =>
    n === null ? "" : [tracks[track[n]].name, timed && when(time[n])].filter(Boolean).join(", "),
  );
  const texts = leading.map((gene, row) =>
    names.map((name, n) => `${nameOf(gene)} in ${name}: ${signed(z[row][n])}`),
  );
  const annotations = [...(byCourse && tracks.length > 1 ? tracks.keys() : [])].map((number) => {
    const own = where(columns, (n) => n !== null && track[n] === number);
    const text = short(tracks[number].name, Math.max(10, (120 * own.length) / columns.length));
    const x = (own[0] + own.at(-1)) / 2;
    return { text, x, y: 1, yref: "paper", yanchor: "bottom", showarrow: false };
  });
  const step = Math.ceil(columns.length / 104);
  const times = columns.map((n) => (n === null ? null : time[n]));
  const xaxis = byCourse
    ? labelled(timeLabels(times, 36), titled(data.units.time))
    : labelled(
        names.map((name, n) => (n % step ? "" : short(name, 36))),
        { tickfont: { size: 10 }, tickangle: columns.length > 6 ? -90 : 0 },
      );
  const title = "The regulators that vary most";
  const about = { title, caption: parent.dataset.caption, caveat: data.caveats.network };
  const trace = heatTrace(z, texts, null, "Activity, less its mean", data.activity.faintest);
  geneHeatmap(parent, about, leading, [trace], {
    xaxis,
    annotations,
    margin: { l: 10, r: 10, t: 28, b: 10 },
    extra: byCourse || columns.length <= 6 ? 90 : 220,
  });
}

const EFFECTS = { 1: "activates", "-1": "represses", 0: "sign not known" };

function network(parent) {
  const { genes, hubs, x, y, source, target, weight, listed } = data.network;
  const path = (n) => {
    const [from, to] = [source[n], target[n]];
    const [dx, dy] = [x[to] - x[from], y[to] - y[from]];
    const kept = 1 - (to < hubs ? 0.12 : 0.03) / Math.hypot(dx, dy); // stop short of the name
    return [
      [x[from], y[from]],
      [x[from] + dx * kept, y[from] + dy * kept],
    ];
  };
  const signs = [1, -1, 0].filter((sign) => weight.map(Math.sign).includes(sign));
  const lines = signs.flatMap((sign) =>
    [false, true].map((known) => {
      const own = where(weight, (size, n) => Math.sign(size) === sign && listed[n] === known);
      const dash = known || !data.edges.prior ? "solid" : "dot";
      return arrows(own.map(path), sign, colourOf(sign), dash);
    }),
  );
  const annotations = genes.map((gene, n) => {
    const angle = (Math.atan2(y[n], x[n]) * 180) / Math.PI;
    const shared = { text: geneLabel(gene, 14), showarrow: false };
    const out = 1.04 + 0.017 * Math.min(nameOf(gene).length, 14);
    return n < hubs
      ? { ...shared, x: x[n], y: y[n], bgcolor: "#f2f2f2", bordercolor: INK, borderpad: 3 }
      : { ...shared, x: out * x[n], y: out * y[n], textangle: (x[n] < 0 ? 180 : 0) - angle };
  });
  const key = signs.map((sign) => ({ name: EFFECTS[sign], colour: colourOf(sign), mark: "line" }));
  if (data.edges.prior && listed.includes(false)) {
    key.push({ name: "not in the prior", colour: INK, mark: "dot" });
  }
  const title = "The leading regulators and their best targets";
  const axis = { visible: false, range: [-1.3, 1.3], constrain: "domain" };
  figure(parent, { title, key, caveat: data.caveats.network }, lines, {
    height: Math.min(580, parent.clientWidth),
    annotations,
    xaxis: axis,
    yaxis: { ...axis, scaleanchor: "x" },
    dragmode: false,
  });
}

function hubTable(parent) {
  const { hubs } = data;
  parent.append(
    table({ title: "Regulators by their number of targets" }, [
      geneColumn("Regulator", hubs.gene),
      numberColumn("Targets", hubs.targets),
      numberColumn("Activated", hubs.activated),
      numberColumn("Repressed", hubs.repressed),
      data.edges.prior && numberColumn("Not in the prior", hubs.new),
    ]),
  );
}

/** These rows of the edges, with a column for each of `ends`. */
function edgeTable(about, rows, ends) {
  const { edges } = data;
  const effects = pick(edges.weight, rows).map((weight) => EFFECTS[Math.sign(weight)]);
  const score = edges.probabilities ? "Probability" : "Score";
  const cut = edges.source.length < edges.total;
  const note = cut && `The page holds the best ${whole(edges.source.length)} edges only.`;
  return table({ note, ...about }, [
    ...ends.map((end) =>
      geneColumn(end === "source" ? "Regulator" : "Target", pick(edges[end], rows)),
    ),
    textColumn("Effect", effects),
    numberColumn(score, pick(edges.score, rows), (value) => value.toFixed(2)),
    edges.prior && yesColumn("In the prior", pick(edges.listed, rows), "new"),
  ]);
}

function knockoutTable(parent) {
  const { rows, about } = data.knockouts;
  const of = (value) => rows.map(value);
  const moved = (sign) => (row) =>
    row.genes.filter((_, n) => Math.sign(row.change[n]) === sign).slice(0, 4);
  parent.append(
    table({ title: `Predicted knock-outs ${about}`, heading: `Effects ${about}` }, [
      geneColumn("Regulator", of((row) => row.regulator)),
      numberColumn("Genes that clearly move", of((row) => row.clear)),
      changeColumn(`Largest ${data.units.change.replace(/^C/, "c")}`, of((row) => row.change[0])),
      genesColumn("Fall most", of(moved(-1))),
      genesColumn("Rise most", of(moved(1))),
    ]),
  );
}

function armTable(parent) {
  const { name, words } = data.arms;
  const columns = [textColumn("Arm", name), textColumn("What it is", words)];
  parent.append(table({ title: "The arms" }, columns));
}

function droppedTable(parent) {
  const of = (part) => data.dropped.map((row) => row[part]);
  const columns = [textColumn("Gene", of(1)), textColumn("Why it was dropped", of(0))];
  parent.append(table({ title: "Dropped genes" }, columns));
}

/** Put a table with every tool in the place of one that the page's text has. */
function enliven(written) {
  const [head, ...rows] = [...written.rows].map((row) => [...row.cells]);
  const columns = head.map((cell, n) => {
    const texts = rows.map((row) => row[n].textContent);
    return cell.className
      ? numberColumn(cell.textContent, texts.map(Number))
      : textColumn(cell.textContent, texts);
  });
  const about = { title: written.caption.textContent, note: written.dataset.note };
  written.replaceWith(table(about, columns));
}
