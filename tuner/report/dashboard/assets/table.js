// The table of dispatches, which sorts, filters and chooses.

import { byId, element } from "dom";
import { factor, percent, shortName, tenths, whole } from "format";

const COLLATOR = new Intl.Collator("en", { numeric: true });

const inMs = (us) => (us / 1000).toFixed(3);
const COLUMNS = [
  { title: "Dispatch", of: (row) => row.name, spell: shortName, isText: true },
  { title: "Kind", of: (row) => row.kind, spell: String, isText: true },
  { title: "Calls", of: (row) => row.calls, spell: whole },
  { title: "Default, µs", of: (row) => row.before, spell: tenths },
  { title: "Tuned, µs", of: (row) => row.tuned, spell: tenths },
  { title: "Vendor, µs", of: (row) => row.vendor, spell: tenths },
  { title: "Speed-up", of: (row) => row.speedup, spell: factor },
  { title: "Of vendor", of: (row) => row.vendorShare, spell: percent },
  { title: "Total before, ms", of: (row) => row.totalBefore, spell: inMs, sortsFirst: true },
  { title: "Total after, ms", of: (row) => row.totalAfter, spell: inMs },
  { title: "Trials", of: (row) => row.search?.times_us.length ?? null, spell: whole },
  {
    title: "Regression",
    of: (row) => row.regression,
    spell: (loss) => `▼ ${percent(loss)}`,
    className: "bad",
  },
];

export class Table {
  #table = byId("dispatches");
  #filter = byId("filter");
  #headings = new Map(COLUMNS.map((column) => [column, this.#heading(column)]));
  #column = COLUMNS.find((column) => column.sortsFirst);
  #isDescending = true;
  #lines = new Map();

  constructor() {
    this.#table.tHead.append(element("tr", {}, ...this.#headings.values()));
    this.#filter.oninput = () => this.#arrange();
  }

  show(rows, onChoice) {
    this.#lines = new Map(rows.map((row) => [row, line(row, onChoice)]));
    this.#filter.value = "";
    this.#arrange();
  }

  highlight(chosen) {
    for (const [row, line] of this.#lines) line.setAttribute("aria-current", row === chosen);
  }

  #heading(column) {
    const onclick = () => {
      this.#isDescending = column === this.#column ? !this.#isDescending : !column.isText;
      this.#column = column;
      this.#arrange();
    };
    return element("th", { scope: "col" }, element("button", { onclick }, column.title));
  }

  #arrange() {
    for (const heading of this.#headings.values()) heading.removeAttribute("aria-sort");
    const order = this.#isDescending ? "descending" : "ascending";
    this.#headings.get(this.#column).setAttribute("aria-sort", order);
    const wanted = this.#filter.value.toLowerCase();
    const rows = [...this.#lines.keys()]
      .filter((row) => matches(row, wanted))
      .sort(comparator(this.#column, this.#isDescending));
    this.#table.tBodies[0].replaceChildren(...rows.map((row) => this.#lines.get(row)));
  }
}

function line(row, onChoice) {
  const onclick = () => onChoice(row);
  const onkeydown = (event) => event.key === "Enter" && onChoice(row);
  const cells = COLUMNS.map(({ of, spell, className = "" }) =>
    of(row) === null ? element("td", {}, "–") : element("td", { className }, spell(of(row))),
  );
  return element("tr", { title: row.name, tabIndex: 0, onclick, onkeydown }, ...cells);
}

function matches(row, wanted) {
  const texts = [row.name, shortName(row.name), row.kind ?? ""];
  return texts.some((text) => text.toLowerCase().includes(wanted));
}

/** Rows that lack the figure come last, in either direction. */
function comparator({ of, isText }, isDescending) {
  return (one, other) => {
    const [first, second] = [of(one), of(other)];
    if (first === null || second === null) return (first === null) - (second === null);
    const order = isText ? COLLATOR.compare(first, second) : first - second;
    return isDescending ? -order : order;
  };
}
