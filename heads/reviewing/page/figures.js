// The side panel: the learner's held-out figures, and the estimate of a head's precision.

import { $, count, element } from "./common.js";
import { learnNames, names } from "./naming.js";

const percent = (fraction, sign = "") => (fraction === null ? "–" : `${Math.round(100 * fraction)}${sign}`);

export function drawFigures(figures) {
  const panel = $("#figures");
  const classes = new Map(Object.entries(figures?.classes ?? {}));
  learnNames(classes.keys());
  const tested = figures && figures.accuracy !== null;
  const basis = figures ? `${count(figures.answers, "answer")} in ${count(figures.recordings, "recording")}` : "";
  $(".big", panel).textContent = tested ? percent(figures.accuracy, "%") : "–";
  $(".basis", panel).textContent = tested
    ? `accuracy, from ${basis}`
    : `${basis || "No answers yet"}. Figures need answers of both kinds, each in several recordings.`;
  $("table", panel).hidden = !names.length;
  const rows = names.map((name, index) => {
    const { yes = 0, no = 0, precision = null, recall = null } = classes.get(name) ?? {};
    const [row, title] = [element("tr"), element("td", "", "name")];
    title.append(index < 9 ? element("kbd", index + 1) : "", element("bdi", name));
    row.append(title, ...[yes, no, percent(precision), percent(recall)].map((cell) => element("td", cell)));
    return row;
  });
  $("tbody", panel).replaceChildren(...rows);
}

export function drawEstimate(estimate) {
  const panel = $("#estimate");
  panel.hidden = !estimate;
  if (!estimate) return;
  const { label, threshold, detections, left_out, yes, no, skipped, precision, low, high } = estimate;
  const [span, point] = $(".range", panel).children;
  Object.assign(span.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  point.style.left = `${100 * precision}%`;
  point.hidden = precision === null;
  $(".big", panel).textContent = percent(precision, "%");
  $(".interval", panel).textContent = `95% interval ${Math.floor(100 * low)} to ${Math.ceil(100 * high)}%`;
  $(".basis", panel).textContent = [
    `${yes} yes, ${no} no and ${skipped} skipped, drawn by lot from ${count(detections, "detection")}`,
    `of ${label} at ${threshold} or more.`,
    left_out ? `Left out: ${left_out.toLocaleString("en")} in recordings that the head was trained on.` : "",
    "Answer in order: the count stops at the first open card.",
    "A skip counts as no for the interval's low end, and as yes for its high end.",
  ].join(" ");
}
