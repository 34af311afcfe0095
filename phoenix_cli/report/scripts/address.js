// The page's address says which gene and which comparison are open: #gene=MYC&comparison=...

const address = (parts) => `#${new URLSearchParams(parts)}`;
const geneAddress = (gene) => address({ gene: data.names[gene] });
const comparisonAddress = (name) => address({ comparison: name });
const addressed = () => new URLSearchParams(location.hash.slice(1));

const link = (href, className, text) => Object.assign(element("a", className, text), { href });
const geneLink = (gene) => link(geneAddress(gene), "gene", nameOf(gene));
const comparisonLink = (name) => link(comparisonAddress(name), "", name);

/** Go to an address as a link would, but without scrolling. */
function visit(href) {
  history.pushState(null, "", href || location.pathname + location.search);
  followAddress(false);
}

/** A gene's address names no comparison, so each step of the history keeps the one behind it. */
function followAddress(scroll) {
  const parts = addressed();
  const named = parts.get("comparison");
  showComparison(named ?? history.state?.comparison ?? shownComparison?.name);
  history.replaceState({ comparison: shownComparison?.name }, "");
  if (scroll && named !== null) byId("drivers")?.scrollIntoView();
  if (parts.has("gene")) showCard(parts.get("gene"));
  else card.close();
}

/** The address of the page behind the card. */
const withoutGene = () =>
  shownComparison === data.comparisons[0] ? "" : comparisonAddress(shownComparison.name);
