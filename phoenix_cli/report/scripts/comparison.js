// One comparison: its arms in words, its pictures, and its tables of regulators and genes.

const VOLCANO_SQUARES = 90; // along each side; of the genes in one square, one is drawn
const COURSE_PANELS = 4;
const CUT = "The page had room for the first rows only. phoenix diff-grn writes the whole table.";
let shownComparison;

/** An unknown name, or none, shows the first. */
function showComparison(name) {
  const comparison = data.comparisons.find((each) => each.name === name) ?? data.comparisons[0];
  if (comparison === shownComparison) return;
  shownComparison = comparison;
  const parent = byId("comparison");
  if (byId("choice")) byId("choice").value = comparison.name;
  clearFigures(parent);
  parent.append(armsInWords(comparison));

  const drawn = data.wired ? comparison.drawn : [];
  const timed = drawn.length > 0 && isTimed(comparison);
  const pictures = [
    drawn.length && activityAndMrna,
    timed && timing,
    drawn.length && comparison.whole && targetsAmongGenes,
    drawn.length && cascadeNodes(comparison).length && cascade,
  ].filter(Boolean);
  const spots = places(parent, "pictures", pictures.length);
  for (const [n, draw] of pictures.entries()) draw(spots[n], comparison);
  if (timed) {
    const courses = parent.appendChild(element("div", "", legend(COURSE_KEY)));
    const count = Math.min(drawn.length, COURSE_PANELS);
    places(courses, "panels", count).forEach((panel, n) => driverCourse(panel, comparison, n));
  }
  const regulators = comparison.regulators.gene.length ? regulatorTable(comparison) : "";
  if (data.wired) parent.append(regulators);
  const [left, right] = places(parent, "pair", comparison.tested && comparison.whole ? 2 : 1);
  (right ?? left).append(geneTable(comparison));
  if (right) volcano(left, comparison);
  if (!data.wired) parent.append(regulators);
}

function armsInWords({ name, arms: [target, reference], drivers, drawn, tested }) {
  const arm = (n) => [element("b", "", data.arms.name[n]), ` (${data.arms.words[n]})`];
  const start = data.start ? ["its start, ", element("b", "", data.start)] : ["its own first time"];
  const against = reference === null ? start : arm(reference);
  const notes = [
    !tested && "There are no replicates to test the difference.",
    data.wired && !drivers.length && "No regulator stands out as a driver.",
    data.wired &&
      drivers.length > drawn.length &&
      `The first ${drawn.length} of ${drivers.length} drivers are drawn.`,
  ];
  const words = element("p", "arms", ...arm(target), " is set against ", ...against, ". ");
  words.append(notes.filter(Boolean).join(" "));
  return element("div", "", element("h3", "in-print", name), words);
}

function volcano(parent, { name, genes: { gene, change, fdr }, higher, lower }) {
  const rows = where(fdr, (value) => value !== null);
  const [x, y] = [change, fdr.map((value) => -Math.log10(Math.max(value, 1e-300)))];
  const reach = [2 * x.reduce((most, size) => Math.max(most, Math.abs(size)), 0), y[rows[0]]];
  const square = (n) => [x, y].map((v, axis) => Math.round((VOLCANO_SQUARES * v[n]) / reach[axis]));
  const drawn = [...new Map(rows.toReversed().map((n) => [square(n).join(), n])).values()];
  const dots = {
    x: pick(change, drawn),
    y: pick(y, drawn),
    mode: "markers",
    marker: {
      color: drawn.map((row) => colourOf(row < higher + lower ? change[row] : 0)),
      size: rows.length > 1000 ? 4 : 6,
      opacity: 0.55,
    },
    customdata: pick(gene, drawn).map(geneAddress),
    ...hover(drawn.map((n) => `${nameOf(gene[n])}: ${signed(change[n])}`)),
  };
  const named = apart(rows.slice(0, Math.min(higher + lower, 60)), [x, y], reach, [], 0.16);
  const annotations = named.slice(0, 10).map((row) => ({
    ...{ x: x[row], y: y[row], yanchor: "bottom", showarrow: false, font: { size: 11 } },
    bgcolor: "#ffffffb0",
    text: geneLabel(gene[row], 12),
  }));
  const key = [
    { name: `${whole(higher)} higher`, colour: UP },
    { name: `${whole(lower)} lower`, colour: DOWN },
    { name: `FDR of ${data.level} or more`, colour: GREY },
  ];
  const caption =
    "Changes are tested against the variation between replicates." +
    (drawn.length < rows.length ? " Of dots that would overlap, one is drawn." : "");
  figure(parent, { title: `The genes: ${name}`, heading: "The genes", key, caption }, [dots], {
    height: 400,
    xaxis: titled(data.units.change, ZERO_LINE),
    yaxis: titled("-log10 FDR"),
    annotations,
  });
}

/** Of these points, those far enough from all that are `taken` to carry a label. They join them. */
function apart(points, [x, y], [wide, high], taken, width = 0.06) {
  return points.filter((n) => {
    const near = (m) => Math.abs(x[n] - x[m]) < width * wide && Math.abs(y[n] - y[m]) < 0.06 * high;
    return !taken.some(near) && taken.push(n);
  });
}

const EVIDENCE = { mrna: "mRNA alone", "targets+mrna": "targets and mRNA" };

function regulatorTable({ name, regulators: rows, drivers, whole: complete }) {
  const evidence = rows.evidence.map((kind, n) =>
    [
      EVIDENCE[kind] ?? kind,
      rows.against_mrna[n] && "against its mRNA",
      rows.sign_from[n] === "none" && "sign not fixed",
    ]
      .filter(Boolean)
      .join(", "),
  );
  const offered = data.wired && drivers.length > 0;
  const about = {
    title: `Regulators: ${name}`,
    heading: "Regulators, best first",
    note: !complete ? CUT : data.wired ? byId("about-drivers").textContent : data.caveats.network,
    only: offered && [`only the ${counted(drivers.length, "driver")}`, (n) => rows.called[n]],
  };
  const causes = rows.induced_by.map((gene) => (gene < 0 ? [] : [gene]));
  return table(about, [
    geneColumn("Regulator", rows.gene),
    data.wired && yesColumn("Driver", rows.called),
    changeColumn("Activity change", rows.activity_change),
    numberColumn("Standard error", rows.activity_se, rounded),
    changeColumn("mRNA change", rows.mrna_change),
    numberColumn("Share", rows.share, percent),
    timeColumn("Half-way by", rows.onset),
    timeColumn("Largest at", rows.peak_time),
    fdrColumn("FDR", rows.activity_fdr),
    textColumn("Evidence", evidence),
    genesColumn("Its gene follows", causes),
  ]);
}

function geneTable({ name, genes, tested, higher, lower, whole: complete }) {
  const differing = higher + lower;
  const about = {
    title: `Genes: ${name}`,
    heading: tested ? "Genes, the clearest first" : "Genes, the largest changes first",
    note: !complete && CUT,
    only: differing > 0 && [`only the ${whole(differing)} that differ`, (n) => n < differing],
  };
  return table(about, [
    geneColumn("Gene", genes.gene),
    changeColumn(data.units.change, genes.change),
    timeColumn("Largest at", genes.peak_time),
    fdrColumn("FDR", genes.fdr),
    data.wired && genesColumn("Driven by", genes.drivers),
  ]);
}

function comparisonTable(parent) {
  const of = (key) => data.comparisons.map((each) => each[key]);
  const tested = of("tested").includes(true);
  parent.append(
    table({ title: "All comparisons" }, [
      textColumn("Comparison", of("name"), comparisonLink),
      tested && numberColumn("Genes higher", of("higher")),
      tested && numberColumn("Genes lower", of("lower")),
      data.wired && genesColumn("Drivers", of("drivers")),
    ]),
  );
}
