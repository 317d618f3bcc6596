// The stand tables are the data: the map and the stands' sheets read their cells.

const ROWS_AT_FIRST = 25;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const byId = (id) => document.getElementById(id);

// A user's text is only ever set as text, or cloned with its node. Leaflet would read a string as HTML.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function numberIn(cell) {
  return parseFloat(cell.textContent.replaceAll(",", ""));
}

// A stand is known by its place in the stand map, whatever the order of the rows.
class StandTable {
  constructor(section, onOpen) {
    this.section = section;
    this.title = section.querySelector("h3").textContent;
    this.headers = [...section.querySelectorAll("thead th")];
    this.body = section.querySelector("tbody");
    this.more = section.querySelector(".more");
    this.rows = [...this.body.rows];
    this.names = this.rows.map((row) => row.cells[0].textContent);
    this.sorted = [...this.rows.keys()];
    this.most = ROWS_AT_FIRST;
    this.headers.forEach((header, place) => (header.onclick = () => this.sort(place)));
    this.body.onclick = (event) => {
      const stand = this.rows.indexOf(event.target.closest("tr"));
      if (stand >= 0) onOpen(stand);
    };
    this.more.onclick = () => {
      const firstNew = this.rows[this.found[this.most]];
      this.most *= 10;
      this.show();
      firstNew.querySelector("button").focus();
    };
    this.show();
  }

  legend(place) {
    return this.headers[place].querySelector("template")?.content.firstElementChild;
  }

  // Numbers start with the largest, and blanks stay last.
  sort(place) {
    const header = this.headers[place];
    const isNumber = Boolean(this.legend(place));
    const now = header.getAttribute("aria-sort");
    const sign = (now ? now === "ascending" : isNumber) ? -1 : 1;
    this.headers.forEach((each) => each.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const read = isNumber ? numberIn : (cell) => cell.textContent.trim();
    const compare = isNumber ? (a, b) => isNaN(a) - isNaN(b) || sign * (a - b) : (a, b) => sign * byName(a, b);
    const keys = this.rows.map((row) => read(row.cells[place]));
    this.sorted.sort((a, b) => compare(keys[a], keys[b]));
    this.show();
  }

  // Rows past the first are hidden on screen only, so that paper has them all.
  show() {
    const wanted = byId("find").value.trim();
    this.found = this.sorted.filter((stand) => this.names[stand].toLowerCase().includes(wanted.toLowerCase()));
    const rows = this.found.map((stand) => this.rows[stand]);
    rows.forEach((row, place) => row.classList.toggle("beyond", place >= this.most));
    for (const stand of this.found.slice(0, this.most)) {
      const cell = this.rows[stand].cells[0];
      if (!cell.firstElementChild) cell.replaceChildren(element("button", this.names[stand]));
    }
    this.body.replaceChildren(...rows);
    this.more.hidden = rows.length <= this.most;
    this.more.textContent = `Show more (${this.most} of ${rows.length} shown)`;
    const count = rows.length ? `Filtered to the ${rows.length} of ${this.rows.length} stands whose name has` : "No stand's name has";
    this.section.querySelector(".found").textContent = wanted && `${count} “${wanted}”. The last row is for all stands.`;
  }

  // One stand's figures, a line for each. Parts of a whole get bars, and lose the zeros at either end.
  describe(stand) {
    const cells = this.rows[stand].cells;
    const places = [...this.headers.keys()].slice(1).filter((place) => cells[place].textContent.trim());
    const parts = "bars" in this.section.dataset ? places.filter((place) => this.legend(place)) : [];
    const filled = parts.filter((place) => numberIn(cells[place]) > 0);
    const largest = Math.max(...filled.map((place) => numberIn(cells[place])));
    const table = element("table");
    table.className = parts.length ? "figures bars" : "figures";
    for (const place of places) {
      const isPart = parts.includes(place);
      if (isPart && !(filled[0] <= place && place <= filled.at(-1))) continue;
      const [label, unit] = this.headers[place].firstElementChild.cloneNode(true).childNodes;
      const line = element("tr", element("th", label, unit), cells[place].cloneNode(true));
      if (isPart) line.append(bar(numberIn(cells[place]) / largest));
      else if (parts.length) line.lastChild.colSpan = 2;
      table.append(line);
    }
    return table;
  }
}

function bar(share) {
  const cell = Object.assign(element("td", element("i")), { className: "bar" });
  cell.firstChild.style.width = `${100 * share}%`;
  return cell;
}
