// The browser prints what is on the screen: the work list, or one point. A button adds the evidence to the list.

/** Of the listed points that are not ok, or of all those listed where they are all ok. */
async function printWithEvidence(button) {
  const listed = new Set(listedMachines());
  const own = [...document.querySelectorAll("section")].filter((section) => listed.has(section.dataset.of));
  const urgent = own.filter((section) => section.dataset.urgency !== "ok");
  const sections = urgent.length ? urgent : own;
  const label = button.textContent;
  button.disabled = true;
  document.body.classList.add("paper");
  for (const [i, section] of sections.entries()) {
    button.textContent = `Drawing ${i + 1} of ${sections.length}`;
    section.classList.add("printed");
    await drawEvidence(section);
    await new Promise((resolve) => setTimeout(resolve)); // lets the count show
  }
  Object.assign(button, { textContent: label, disabled: false });
  print();
}

// A chart is drawn at a width in pixels, so the page takes the paper's width before it is printed.
addEventListener("beforeprint", () => {
  document.body.classList.add("paper");
  // Firefox prints a copy of the page, which has no :target.
  document.querySelector("section:target")?.classList.add("printed-alone");
  redrawStaleCharts();
});
addEventListener("afterprint", () => {
  document.body.classList.remove("paper");
  for (const section of document.querySelectorAll("section")) section.classList.remove("printed", "printed-alone");
  redrawStaleCharts();
});
document.addEventListener("click", ({ target }) => {
  if (target.matches(".print")) print();
  if (target.matches("#print-evidence")) printWithEvidence(target);
});
