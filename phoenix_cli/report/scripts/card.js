// The card of one gene or regulator.

const ABSENT =
  "This page does not hold its values. " +
  "Make one that does with phoenix report --expression and --genes.";
const card = byId("card");

/** `text` is the name in an address, which anyone may have typed. */
function showCard(text) {
  const [body, found] = [byId("card-body"), named(text)];
  const { name = text, gene, reason } = found.length === 1 ? found[0] : {};
  clearFigures(body);
  matches.replaceChildren();
  byId("card-name").replaceChildren(name);
  if (!card.open) card.showModal();
  card.scrollTop = 0;
  if (gene !== undefined) fillCard(body, gene);
  else if (reason) body.append(element("p", "", `This gene was dropped before the fit: ${reason}.`));
  else {
    const choices = element("p", "choices", ...suggestions(text));
    body.append(found.length ? "Several genes have this name." : noSuchGene(text), choices);
  }
}

function fillCard(body, gene) {
  const regulates = data.regulators.includes(gene);
  const say = (className, text) => text && body.append(element("p", className, text));
  const others = [data.names[gene], ...(data.aliases[gene] ?? [])].filter(
    (name) => name !== nameOf(gene),
  );
  const notes = [...others, regulates && "candidate regulator"].filter(Boolean).join(", ");
  byId("card-name").replaceChildren(nameOf(gene), " ", element("span", "quiet", notes));

  if (data.comparisons.length) body.append(changeTable(gene));
  if (gene >= data.measured) {
    say("quiet", "Its mRNA was not measured. Its activity is read from its targets.");
  } else if (drawExpression(body, gene)) say("caveat", data.caveats.fit);
  else say("quiet", ABSENT);
  drawActivity(body, gene);

  const sides = [
    gene < data.measured && edgesOf(gene, "Regulators", "target", "source"),
    regulates && edgesOf(gene, "Targets", "source", "target"),
  ];
  body.append(element("div", "pair", ...sides.filter(Boolean)));
  say("caveat", data.caveats.network);
  const knockout = data.knockouts?.rows.find((row) => row.regulator === gene);
  if (knockout) {
    knockoutChart(body, knockout);
    say("caveat", data.caveats.perturbations);
  }
}

/** Its change in each comparison. The one that is open comes first. */
function changeTable(gene) {
  const comparisons = [...new Set([shownComparison, ...data.comparisons])];
  const values = (part) => {
    const rows = comparisons.map((each) => each[part].gene.indexOf(gene));
    return (key) => comparisons.map((each, n) => each[part][key][rows[n]] ?? null);
  };
  const [own, activity] = [values("genes"), values("regulators")];
  const regulates = data.regulators.includes(gene);
  const cut = gene < data.measured && own("gene").includes(null);
  const note = cut && "A row is empty where the page had no room for all genes.";
  const names = comparisons.map(({ name }) => name);
  return table({ title: `Changes of ${nameOf(gene)}`, heading: "Changes", note }, [
    textColumn("Comparison", names, comparisonLink),
    gene < data.measured && changeColumn(data.units.change, own("change")),
    timeColumn("Largest at", own("peak_time")),
    fdrColumn("FDR", own("fdr")),
    regulates && changeColumn("Activity change", activity("activity_change")),
    fdrColumn("Activity FDR", activity("activity_fdr")),
    regulates && data.wired && yesColumn("Driver", activity("called")),
  ]);
}

function edgesOf(gene, what, own, other) {
  const { edges } = data;
  const rows = where(edges[own], (each) => each === gene);
  const about = { title: `${what} of ${nameOf(gene)}`, heading: `Its ${what.toLowerCase()}` };
  if (rows.length) return element("div", other, edgeTable(about, rows, [other]));
  const complete = edges.probabilities && edges.source.length === edges.total;
  const none = element("p", "quiet", complete ? "None is probable." : "None on this page.");
  return element("div", other, element("h3", "", about.heading), none);
}

function knockoutChart(parent, { regulator, genes, change: sizes, lower, upper }) {
  const order = [...sizes.keys()].sort((a, b) => sizes[b] - sizes[a]);
  const bars = {
    type: "bar",
    y: pick(sizes, order),
    customdata: pick(genes, order).map(geneAddress),
    marker: { color: pick(sizes, order).map(colourOf) },
    error_y: {
      array: order.map((n) => upper[n] - sizes[n]),
      arrayminus: order.map((n) => sizes[n] - lower[n]),
      width: 0,
      color: INK,
    },
    ...hover(order.map((n) => `${nameOf(genes[n])}: ${signed(sizes[n])}`)),
  };
  const about = {
    title: `Predicted knock-out of ${nameOf(regulator)} ${data.knockouts.about}`,
    caption: "The largest changes, with 95% intervals.",
    caveat: data.caveats.perturbations,
  };
  figure(parent, about, [bars], {
    height: 280,
    xaxis: labelled(order.map((n) => geneLabel(genes[n]))),
    yaxis: titled(data.units.change),
  });
}
