// Joins the tables, the map and the sheets.

const settings = JSON.parse(byId("map-settings").textContent);
const outlines = byId("outlines").getAttribute("d").split("\n");
const openSheet = (stand) => sheets.open(stand);
const tables = [...document.querySelectorAll(".stands")].map((section) => new StandTable(section, openSheet));
const standTitle = (stand) => `Stand ${tables[0].names[stand]}`;

const tabs = tables.map((table) => element("button", table.title));
function openTab(chosen) {
  tables.forEach((table, place) => {
    table.section.classList.toggle("open", place === chosen);
    tabs[place].setAttribute("aria-pressed", place === chosen);
  });
}
tabs.forEach((tab, place) => (tab.onclick = () => openTab(place)));
byId("tabs").append(...tabs);
openTab(0);

const standMap = new StandMap(tables, openSheet);
const sheets = new StandSheets(tables, standMap);

byId("find").oninput = () => {
  tables.forEach((table) => table.show());
  sheets.count();
};
byId("find").onkeydown = (event) => {
  if (event.key !== "Enter" || !sheets.listed.length) return;
  event.preventDefault(); // or the same stroke would press the sheet's Close
  openSheet(sheets.listed[0]);
};
