// The work list: its filters, and saving it.

const machines = [...document.querySelectorAll("[data-machine]")];
const tiles = [...document.querySelectorAll(".tiles button")];
const searchField = document.getElementById("search");
const changeField = document.getElementById("change");
// For each machine: the text that a search looks in, its changes, and its lines of the CSV file
const workList = JSON.parse(document.getElementById("work-list").textContent);

function filterMachines() {
  const urgencies = tiles.filter((tile) => tile.ariaPressed === "true").map((tile) => tile.value);
  const words = searchField.value.toLowerCase().split(/\s+/).filter(Boolean);
  const change = changeField?.value;
  for (const machine of machines) {
    const { urgency, text, changes } = workList.machines[machine.dataset.machine];
    const hasUrgency = !urgencies.length || urgencies.includes(urgency);
    const hasChange = !change || changes.includes(change);
    machine.hidden = !(hasUrgency && hasChange && words.every((word) => text.includes(word)));
  }
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector("[data-machine]:not([hidden])");
  }
  const filters = [urgencies.join(" or "), change, words.length && `“${searchField.value.trim()}”`].filter(Boolean);
  const counts = [listedMachines().length, machines.length].map((count) => count.toLocaleString("en"));
  document.querySelector("#filters span").textContent = `Showing ${counts.join(" of ")}: ${filters.join(", ")}.`;
  document.getElementById("filters").hidden = !filters.length;
  document.body.classList.toggle("filtered", filters.length > 0);
}

function listedMachines() {
  return machines.filter((machine) => !machine.hidden).map((machine) => machine.dataset.machine);
}

function clearFilters() {
  for (const tile of tiles) tile.ariaPressed = "false";
  searchField.value = "";
  if (changeField) changeField.value = "";
  filterMachines();
}

function saveWorkList() {
  const lines = listedMachines().map((number) => workList.machines[number].csv);
  // Without a byte-order mark Excel misreads names outside ASCII.
  const href = URL.createObjectURL(new Blob(["\ufeff", workList.header, ...lines], { type: "text/csv" }));
  element("a", { href, download: "work-list.csv" }).click();
}

for (const tile of tiles) {
  tile.onclick = () => {
    tile.ariaPressed = String(tile.ariaPressed !== "true");
    filterMachines();
  };
}
searchField.oninput = filterMachines;
if (changeField) changeField.onchange = filterMachines;
document.getElementById("clear").onclick = clearFilters;
document.getElementById("save").onclick = saveWorkList;
document.body.classList.add("scripted");
addEventListener("pageshow", filterMachines); // A browser may have restored the fields.
