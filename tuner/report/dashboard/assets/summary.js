// The headline figures: what tuning bought.

import { byId, element } from "dom";
import { clipped, count, duration, factor, percent, whole } from "format";
import { sum } from "rows";

export function showSummary(workload, rows) {
  const models = workload.model_times;
  const tiles = [
    ...models.map((model) => modelTile(model, models.length > 1)),
    dispatchTile(rows),
    vendorTile(rows),
    tunedTile(rows),
    trialTile(workload),
    regressionTile(rows),
  ];
  byId("summary").replaceChildren(...tiles.filter(Boolean));
}

function tile(label, figure, remark, className = "") {
  return element(
    "div",
    { className: "card" },
    element("p", { title: label }, clipped(label, 80)),
    element("strong", { className }, figure),
    element("p", {}, remark),
  );
}

function gainTile(label, beforeUs, afterUs) {
  const remark = `${duration(beforeUs)} → ${duration(afterUs)}`;
  const tone = afterUs < beforeUs ? "good" : "";
  return tile(label, factor(beforeUs / afterUs), remark, tone);
}

function modelTile(model, isOneOfSeveral) {
  const label = isOneOfSeveral ? model.name : "Whole model";
  return gainTile(label, 1000 * model.default_ms, 1000 * model.tuned_ms);
}

function dispatchTile(rows) {
  const before = sum(rows, (row) => row.totalBefore);
  const after = sum(rows, (row) => row.totalAfter);
  return before ? gainTile("Sum of dispatches", before, after) : null;
}

function vendorTile(rows) {
  const compared = rows.filter((row) => row.vendorShare);
  if (!compared.length) return null;
  const mean = Math.exp(sum(compared, (row) => Math.log(row.vendorShare)) / compared.length);
  return tile("Of the vendor's speed", percent(mean), `geometric mean of ${compared.length}`);
}

function tunedTile(rows) {
  const tuned = rows.filter((row) => row.tuned);
  const total = sum(rows, (row) => row.totalBefore);
  if (!total) return null;
  const share = percent(sum(tuned, (row) => row.totalBefore) / total);
  const figure = `${whole(tuned.length)} of ${whole(rows.length)}`;
  return tile("Dispatches tuned", figure, `${share} of the default's time`);
}

function trialTile({ trials, failures }) {
  return tile("Trials", whole(trials), `${whole(sum(failures, ({ count }) => count))} failed`);
}

function regressionTile(rows) {
  const followed = rows.filter((row) => row.history.filter((point) => point.speedup).length > 1);
  if (!followed.length) return null;
  const regressed = followed.filter((row) => row.regression).length;
  const remark = `in ${count(followed.length, "history", "histories")}`;
  return tile("Regressions", whole(regressed), remark, regressed ? "bad" : "");
}
