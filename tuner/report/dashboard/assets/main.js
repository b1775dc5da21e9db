// Reads the results, and shows the environment, the inputs and the dispatch that the reader chooses.

import { drawCostliest, drawTotals } from "breakdown";
import { showDetail } from "detail";
import { byId, offer } from "dom";
import { clipped } from "format";
import { drawFailures, drawKnobs } from "ranking";
import { drawRoofline } from "roofline";
import { readRows } from "rows";
import { showSummary } from "summary";
import { Table } from "table";

const TITLE_LETTERS = 120;
const FEW_ROWS = 7;
const RESIZE_PAUSE_MS = 200;

const table = new Table();
const view = { section: null, workload: null, rows: [], chosen: null };

async function readResults() {
  const bytes = Uint8Array.from(atob(byId("results").textContent), (letter) => letter.charCodeAt(0));
  const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(unzipped).json();
}

function describeEnvironment({ device, target, flags, timer, is_exact }) {
  const parts = [device, target, flags.join(" "), is_exact && "--exact", `${timer} timer`];
  return parts.filter(Boolean).join(" · ");
}

function showSection(section) {
  view.section = section;
  offer("inputs", section.workloads, ({ title }) => clipped(title, TITLE_LETTERS), showWorkload);
}

function showWorkload(workload) {
  const rows = readRows(view.section, workload);
  Object.assign(view, { workload, rows });
  const title = clipped(workload.title, TITLE_LETTERS);
  document.title = `${title} · iree-tune`;
  byId("title").textContent = title;
  byId("conditions").textContent = [
    describeEnvironment(view.section.environment),
    `IREE ${workload.iree_versions.join(", ")}`,
    `${workload.updated_at} UTC`,
  ].join(" · ");
  document.body.classList.toggle("many-rows", rows.length > FEW_ROWS);
  showSummary(workload, rows);
  table.show(rows, choose);
  drawOverview();
  choose(rows.find((row) => row.search) ?? rows[0]);
}

function drawOverview() {
  drawTotals(view.rows, chooseAndReveal);
  drawCostliest(view.rows, chooseAndReveal);
  drawRoofline(view.rows, chooseAndReveal);
  drawKnobs("all-knobs", view.workload.effects);
  drawFailures("all-failures", view.workload.failures);
}

function choose(row) {
  view.chosen = row;
  table.highlight(row);
  showDetail(view.section, row);
}

function chooseAndReveal(row) {
  choose(row);
  byId("detail").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

/** Charts take their colours and the lengths of their labels when they are drawn. */
function redrawWhenThePageChanges() {
  const redraw = () => {
    drawOverview();
    choose(view.chosen);
  };
  let pending;
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  addEventListener("resize", () => {
    clearTimeout(pending);
    pending = setTimeout(redraw, RESIZE_PAUSE_MS);
  });
}

offer("environment", await readResults(), (section) => describeEnvironment(section.environment), showSection);
redrawWhenThePageChanges();
document.body.setAttribute("aria-busy", "false");
