// The zoomable map. It takes its pictures and outlines from the printed maps.

const MOST_NAMES = 120;
const [INK, MARK] = ["#1d2420", "#e8590c"];

class StandMap {
  constructor(tables, onOpen) {
    this.onOpen = onOpen;
    this.tables = tables;
    this.map = L.map("map", {
      crs: L.CRS.Simple, // in metres
      preferCanvas: true,
      attributionControl: false,
      scrollWheelZoom: false, // until the map is clicked, the wheel scrolls the page
      zoomSnap: 0,
      minZoom: -20,
      maxZoom: 4,
    });
    this.whole = L.latLngBounds(this.at(0, 0), this.at(...settings.size));
    this.map.fitBounds(this.whole, { padding: [10, 10] });
    this.map.setMinZoom(this.map.getZoom() - 1).setMaxBounds(this.whole.pad(2));
    this.map.on("focus", () => this.map.scrollWheelZoom.enable());
    this.map.on("blur", () => this.map.scrollWheelZoom.disable());
    L.control.scale({ metric: !settings.imperial, imperial: settings.imperial }).addTo(this.map);
    this.picture = L.layerGroup().addTo(this.map);
    this.stands = outlines.map((path, stand) => this.outline(path, stand));
    this.chosen = L.polygon([], { color: MARK, weight: 3, fill: false, interactive: false });
    this.addChoices();
    this.addNames();
    this.addPlots();
  }

  at(x, y) {
    return L.latLng(-y * settings.stepMetres, x * settings.stepMetres);
  }

  // Each ring of the path is a corner, then moves from it.
  outline(path, stand) {
    const rings = path.split("M").slice(1).map((ring) => {
      const numbers = ring.match(/-?\d+/g).map(Number);
      const corners = [];
      for (let place = 0, x = 0, y = 0; place < numbers.length; place += 2) {
        corners.push(this.at((x += numbers[place]), (y += numbers[place + 1])));
      }
      return corners;
    });
    return L.polygon(rings, { color: INK, weight: settings.labels.length > 500 ? 0.5 : 1.2 })
      .on("click", (event) => this.choose(stand, event.latlng))
      .addTo(this.map);
  }

  mark(stand) {
    this.chosen.setLatLngs(this.stands[stand].getLatLngs()).addTo(this.map);
  }

  choose(stand, where) {
    this.mark(stand);
    const open = Object.assign(element("button", "Open its sheet"), { onclick: () => this.onOpen(stand) });
    const content = element("div", element("h3", standTitle(stand)), this.tables[0].describe(stand), open);
    const { x, y } = this.map.getSize();
    const pastControls = [x > 500 ? 50 : 5, 5];
    this.map.openPopup(content, where, { maxWidth: Math.min(340, x - 50), maxHeight: y - 80, autoPanPaddingTopLeft: pastControls });
  }

  // The part of a stand's box that the map covers; null if it lies off the map.
  boxOf(stand) {
    const bounds = this.stands[stand].getBounds();
    if (!bounds.isValid() || !bounds.overlaps(this.whole)) return null;
    const edge = (pick, side) => pick(bounds[side](), this.whole[side]());
    return L.latLngBounds(
      [edge(Math.max, "getSouth"), edge(Math.max, "getWest")],
      [edge(Math.min, "getNorth"), edge(Math.min, "getEast")],
    );
  }

  visit(stand) {
    byId("map").scrollIntoView({ block: "center" });
    byId("map").focus({ preventScroll: true });
    this.map.closePopup().fitBounds(this.boxOf(stand).pad(0.6), { animate: false });
    this.mark(stand);
  }

  addChoices() {
    const select = byId("layer");
    const actions = [];
    const option = (label, action) => new Option(label, actions.push(action) - 1);
    const group = (label, options) => select.append(Object.assign(element("optgroup", ...options), { label }));
    const figures = [...document.querySelectorAll(".printed-maps figure")];
    group("Maps", figures.map((figure) => option(figure.dataset.label, () => this.showPicture(figure))));
    for (const table of this.tables) {
      const places = [...table.headers.keys()].filter((place) => table.legend(place));
      const label = (place) => `${table.legend(place).querySelector("b").textContent}, by stand`;
      group(table.title, places.map((place) => option(label(place), () => this.showColumn(table, place))));
    }
    select.onchange = () => actions[select.value]();
    select.onchange();
  }

  showPicture(figure) {
    const image = figure.querySelector("image");
    const [x, y, width, height] = ["x", "y", "width", "height"].map((name) => Number(image.getAttribute(name)));
    const corners = [this.at(x, y), this.at(x + width, y + height)];
    this.picture.clearLayers().addLayer(L.imageOverlay(image.getAttribute("href"), corners, { pane: "tilePane" }));
    this.stands.forEach((outline) => outline.setStyle({ fillOpacity: 0 }));
    byId("key").replaceChildren(figure.querySelector(".legend").cloneNode(true));
  }

  showColumn(table, place) {
    const legend = table.legend(place);
    const colours = legend.dataset.colours.split(" ");
    const { low, high } = legend.dataset;
    this.picture.clearLayers();
    this.stands.forEach((outline, stand) => {
      const share = Math.min(Math.max((numberIn(table.rows[stand].cells[place]) - low) / (high - low), 0), 1);
      const fillColor = colours[Math.round(share * (colours.length - 1))];
      outline.setStyle({ fillColor, fillOpacity: fillColor ? 1 : 0 });
    });
    byId("key").replaceChildren(legend.cloneNode(true));
  }

  // Names appear once few enough stands are in view. One that would overlap another waits for a closer look.
  addNames() {
    const names = L.layerGroup().addTo(this.map);
    const draw = () => {
      const view = this.map.getBounds();
      const inView = settings.labels.filter(([, x, y], stand) => !this.stands[stand].isEmpty() && view.contains(this.at(x, y)));
      names.clearLayers();
      if (!byId("show-names").checked || inView.length > MOST_NAMES) return;
      const labels = inView.map(([name, x, y]) => {
        const label = element("div", name);
        const icon = L.divIcon({ className: "name", html: label, iconSize: [0, 0] });
        names.addLayer(L.marker(this.at(x, y), { icon, interactive: false, keyboard: false }));
        return label;
      });
      const kept = [];
      labels.map((label) => label.getBoundingClientRect()).forEach((box, place) => {
        const bounds = L.bounds([box.left, box.top], [box.right, box.bottom]);
        if (kept.some((other) => other.overlaps(bounds))) labels[place].remove();
        else kept.push(bounds);
      });
    };
    this.map.on("moveend", (byId("show-names").onchange = draw));
    draw();
  }

  addPlots() {
    const dots = settings.plots.map(({ at, used, lines: [title, ...facts] }) => {
      const style = { radius: 4.5, color: INK, weight: 1, fillColor: used ? "#fff" : MARK, fillOpacity: 1 };
      const content = () => element("div", element("h3", title), ...facts.map((fact) => element("div", fact)));
      return L.circleMarker(this.at(...at), style).bindPopup(content);
    });
    const [plots, box] = [L.layerGroup(dots), byId("show-plots")];
    box.onchange = () => (box.checked ? plots.addTo(this.map) : plots.remove());
    box.onchange();
  }
}
