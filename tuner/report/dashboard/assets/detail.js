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
  const timed = row.history.findLast((point) => point.search === search.id);
  const winner = search.winners[timed?.dispatch ?? search.id];
  drawConvergence(search, timed?.default_us);
  drawKnobs(
    "knobs",
    search.effects.map((effect) => ({ ...effect, value: winner?.knobs[effect.knob] })),
  );
  const isOutdone = row.rewrite && search === row.search;
  byId("winner").replaceChildren(...describeWinner(winner, search.fastest, isOutdone));
  byId("failed").textContent = describeFailures(search);
}

function showNoSearch() {
  drawNothing("convergence", "It was not searched, or shared a search that it did not gain from.");
  drawNothing("knobs", "It has no trials.");
  byId("winner").replaceChildren();
  byId("failed").replaceChildren();
}

function describeWinner(winner, fastest, isOutdone) {
  const lead = isOutdone ? "The best single kernel is" : "The winner is";
  if (winner) return describeTrial(lead, winner);
  return fastest ? describeTrial("No trial won. The fastest was", fastest) : [];
}

function describeTrial(lead, { trial, knobs }) {
  const settings = Object.entries(knobs).map(([knob, value]) => `${knob}=${value}`);
  return [`${lead} trial ${trial} in the store: `, element("code", {}, settings.join(" "))];
}

function describeFailures({ times_us, failures }) {
  const causes = failures.map((failure) => `${whole(failure.count)} ${failure.cause}`);
  return `Failures in ${count(times_us.length, "trial")}: ${causes.join(", ") || "none"}.`;
}
