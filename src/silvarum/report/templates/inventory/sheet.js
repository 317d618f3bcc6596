// A stand's own sheet: in a dialog on screen, and a page of its own on paper.

const SHEETS_UNASKED = 50; // with more stands, they are printed only if the reader ticks the box
const MOST_SHEETS = 500;

class StandSheets {
  constructor(tables, standMap) {
    this.tables = tables;
    this.standMap = standMap;
    this.cautions = JSON.parse(byId("stand-cautions").textContent);
    this.dialog = byId("sheet");
    byId("previous").onclick = () => this.open(this.neighbour(-1));
    byId("next").onclick = () => this.open(this.neighbour(1));
    byId("print").onclick = () => print();
    byId("close").onclick = () => this.dialog.close();
    byId("locate").onclick = () => {
      this.dialog.close();
      standMap.visit(this.stand);
    };
    this.dialog.onclick = (event) => event.target === this.dialog && this.dialog.close(); // the backdrop
    byId("print-sheets").onchange = () => (this.isChosen = true);
    addEventListener("beforeprint", () => this.layOut());
    this.count();
  }

  // The stands as the open table has them sorted and filtered.
  get listed() {
    return this.tables.find((table) => table.section.classList.contains("open")).found;
  }

  neighbour(step) {
    return this.listed.at((this.listed.indexOf(this.stand) + step) % this.listed.length) ?? this.stand;
  }

  open(stand) {
    this.stand = stand;
    this.standMap.mark(stand);
    byId("locate").disabled = !this.standMap.boxOf(stand);
    byId("shown-sheet").replaceChildren(this.sheet(stand));
    if (!this.dialog.open) this.dialog.showModal();
    this.dialog.scrollTop = 0;
  }

  count() {
    const count = this.listed.length;
    const which = count > MOST_SHEETS ? `the first ${MOST_SHEETS} stands` : `each stand listed (${count})`;
    byId("sheet-count").textContent = `When printing, add a sheet for ${which}`;
    if (!this.isChosen) byId("print-sheets").checked = count <= SHEETS_UNASKED;
  }

  // While a sheet is open, it is all that is printed.
  layOut() {
    const listed = byId("print-sheets").checked ? this.listed.slice(0, MOST_SHEETS) : [];
    const stands = this.dialog.open ? [this.stand] : listed;
    byId("printed-sheets").replaceChildren(...stands.map((stand) => this.sheet(stand)));
  }

  sheet(stand) {
    const sheet = byId("sheet-form").content.firstElementChild.cloneNode(true);
    sheet.querySelector("h2").textContent = standTitle(stand);
    const cautions = this.cautions.filter(([, stands]) => stands.includes(stand));
    sheet.querySelector(".notice").append(...cautions.map(([text]) => element("p", text)));
    this.drawOutline(sheet.querySelector("svg"), stand);
    for (const table of this.tables) {
      const figures = table.describe(stand);
      const caption = table.section.querySelector(".caption").cloneNode(true);
      if (figures.rows.length) sheet.querySelector(".groups").append(element("section", element("h3", table.title), figures, caption));
    }
    return sheet;
  }

  drawOutline(svg, stand) {
    const box = this.standMap.boxOf(stand)?.pad(0.15);
    if (!box) return svg.remove();
    const metres = [box.getWest(), -box.getNorth(), box.getEast() - box.getWest(), box.getNorth() - box.getSouth()];
    svg.setAttribute("viewBox", metres.map((length) => length / settings.stepMetres).join(" "));
    svg.querySelector("path").setAttribute("d", outlines[stand]);
  }
}
