// Drawing one segment. A card is the server's description of it, plus its `node` and what is not yet on disk.

import { $, element } from "./common.js";

export function makeCard(offer) {
  const node = $("#card").content.firstElementChild.cloneNode(true);
  const card = { ...offer, node, saving: 0, failed: [], skipped: false };
  $(".question bdi", node).textContent = $(".question", node).title = card.label ? `${card.label}?` : "What is this?";
  $(".question small", node).textContent = card.score?.toFixed(2) ?? "";
  $(".source bdi", node).textContent = card.file.split("/").pop();
  $(".source span", node).textContent = `${clock(card.start_s)}–${clock(card.end_s)}`;
  $(".source", node).title = card.file;
  $("[data-action=no]", node).disabled = !card.label;
  $(".scale", node).append(...ticks(card.top_hz));
  if (card.problem) withoutAudio(card, card.problem);
  else {
    $("img", node).addEventListener("error", () => explain(card));
    $("img", node).src = `picture/${card.row}`;
  }
  drawCard(card);
  return card;
}

export function drawCard(card) {
  const marks = card.answers.map(({ label, present }) =>
    present ? element("span", `✓ ${label}`, "badge yes") : element("span", `✗ not ${label}`, "badge no"),
  );
  const passing = card.failed.length ? "failed" : card.saving ? "saving" : card.skipped ? "skipped" : null;
  const words = { failed: "NOT SAVED", saving: "saving…", skipped: "skipped" };
  if (passing) marks.unshift(element("span", words[passing], `badge ${passing}`));
  $(".marks", card.node).replaceChildren(...marks);
  const answer = card.answers.find(({ label }) => label === card.label) ?? card.answers.find(({ present }) => present);
  card.node.dataset.state = passing ?? (answer ? (answer.present ? "yes" : "no") : "open");
  const parts = [$(".question", card.node).title, `${card.file} at ${clock(card.start_s)}`];
  card.node.ariaLabel = [...parts, ...marks.map((mark) => mark.textContent)].join(", ");
}

function withoutAudio(card, reason) {
  card.problem = reason;
  $(".picture", card.node).hidden = true;
  Object.assign($(".absent", card.node), { hidden: false, textContent: `No audio: ${reason}.` });
}

// An image's error event does not carry the server's reason.
async function explain(card) {
  const reply = await fetch(`picture/${card.row}`).then((response) => response.json()).catch(() => null);
  withoutAudio(card, reply?.error ?? "the server does not answer");
}

function clock(time_s) {
  const hundredths = Math.round(100 * time_s);
  const seconds = (hundredths % 6000) / 100;
  return `${Math.floor(hundredths / 6000)}:${seconds < 10 ? "0" : ""}${seconds}`;
}

// Up to four round frequencies, clear of the picture's top edge.
function ticks(top_hz) {
  const power = 10 ** Math.floor(Math.log10(top_hz / 5));
  const step_hz = power * [1, 2, 4, 5, 10].find((factor) => factor * power >= top_hz / 5);
  const frequencies = [1, 2, 3, 4].map((n) => n * step_hz).filter((hz) => hz < 0.9 * top_hz);
  const [unit_hz, unit] = step_hz < 1000 ? [1, "Hz"] : [1000, "kHz"];
  return frequencies.map((hz, index) => {
    const tick = element("span", `${hz / unit_hz}${index === frequencies.length - 1 ? ` ${unit}` : ""}`);
    tick.style.bottom = `${(100 * hz) / top_hz}%`;
    return tick;
  });
}
