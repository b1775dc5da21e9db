// One dispatch: its search and its history.

import { drawConvergence } from "convergence";
import { byId, element, offer } from "dom";
import { count, duration, factor, percent, whole } from "format";
import { drawSpeedups, drawTimes } from "history";
import { drawNothing } from "plot";
import { drawKnobs } from "ranking";

export function showDetail(section, row) {
  byId("chosen").textContent = row.name;
  byId("remarks").textContent = remarks(row).filter(Boolean).join(" ");
  byId("tolerance").textContent = percent(section.tolerance);
  const earlier = row.history.map((point) => section.searches[point.search]).filter(Boolean);
  const searches = [...new Set([row.search, ...earlier.reverse()])];
  const label = (search) => search?.iree_version ?? "of the latest run";
  offer("search", searches, label, (search) => (search ? showSearch(search, row) : showNoSearch()));
  drawSpeedups(row.history);
  drawTimes(row.history);
}

function remarks(row) {
  if (row.before === null) {
    return ["Its run did not finish or logs no times, or it is a piece of a rewrite."];
  }
  const isShared = row.search && row.search.id !== row.id;
  return [
    row.tuned
      ? `Tuned from ${duration(row.before)} to ${duration(row.tuned)}, ${factor(row.speedup)}.`
      : `It runs as IREE's default, in ${duration(row.before)}.`,
    row.rewrite && `A rewrite beat its best single kernel: ${row.rewrite}.`,
    isShared && `It shares the search of ${row.search.name}.`,
    row.regression && `Its speed-up has fallen by ${percent(row.regression)}.`,
  ];
}

function showSearch(search, row) {
  const timed = row.history.find((point) => point.search === search.id);
  drawConvergence(search, timed?.default_us);
  drawKnobs("knobs", search.effects);
  byId("fastest").replaceChildren(...describeFastest(search.fastest));
  byId("failed").textContent = describeFailures(search);
}

function showNoSearch() {
  drawNothing("convergence", "It was not searched, or shared a search that it did not gain from.");
  drawNothing("knobs", "It has no trials.");
  byId("fastest").replaceChildren();
  byId("failed").replaceChildren();
}

function describeFastest(fastest) {
  if (!fastest) return [];
  const knobs = Object.entries(fastest.knobs).map(([knob, value]) => `${knob}=${value}`);
  const lead = `The fastest was trial ${fastest.trial} in the store, at ${duration(fastest.time_us)}: `;
  return [lead, element("code", {}, knobs.join(" "))];
}

function describeFailures({ times_us, failures }) {
  const causes = failures.map((failure) => `${whole(failure.count)} ${failure.cause}`);
  return `Failures in ${count(times_us.length, "trial")}: ${causes.join(", ") || "none"}.`;
}
