// Draws a point's evidence when it is first shown. Until then its data stays packed.

async function drawEvidence(section) {
  const places = [...section.querySelectorAll("[data-packed]")].filter((place) => !place.closest("details:not([open])"));
  await Promise.all(places.map((place) => (place.drawing ??= drawPacked(place))));
  redrawStaleCharts(section);
  section.dataset.drawn = "";
}

async function drawPacked(place) {
  const [data] = await Promise.all([unpacked(place.querySelector("script").textContent), loadLibrary()]);
  place.replaceChildren();
  if (place.dataset.packed === "panels") addPanels(place, data);
  else new Analysis(place, data);
}

/** Those that were drawn at another width, or while they were hidden. */
function redrawStaleCharts(parent = document) {
  for (const figure of parent.querySelectorAll("figure[data-chart]")) {
    if (figure.querySelector(".plot").layout?.width !== figure.clientWidth) figure.redraw();
  }
}

function drawTarget() {
  const section = document.querySelector("section:target");
  if (section) drawEvidence(section);
}

addEventListener("hashchange", drawTarget);
addEventListener("load", drawTarget);
addEventListener("resize", () => redrawStaleCharts());
document.addEventListener("toggle", drawTarget, { capture: true });
// While the list is read, so that the first click need not wait for it.
if (document.getElementById("plotly")) requestAnimationFrame(() => setTimeout(loadLibrary));
