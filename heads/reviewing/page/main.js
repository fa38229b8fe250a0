// The page's state, and what each key and button does to it.

import { drawCard, makeCard } from "./cards.js";
import { $, count, inTurn, post } from "./common.js";
import { drawEstimate, drawFigures } from "./figures.js";
import { askName, learnNames, names } from "./naming.js";
import * as player from "./player.js";

const RETRAIN_AFTER_MS = 400;
const MODES = {
  search: ["The segments most like the clip.", "There are no more matches. Go on with Teach."],
  detections: ["The head's surest detections.", "There are no more detections. Go on with Teach."],
  learn: ["The segments that will teach the most.", "Every segment has been answered or skipped."],
  precision: ["A random sample.", "There are no more detections at this threshold in recordings new to the head."],
  answered: ["Your answers, the newest first.", "There are no more answers to show."],
};

let setup; // what the server was started with
let view = { query: { mode: "learn" }, cards: [], at: 0 }; // `leads`: it is a start, which gives way to Teach
let [loading, saving, retrainTimer] = [true, 0, null];
const history = []; // for undo
const passed = new Set(); // rows of earlier pages that were left open
const skipped = new Map(); // in precision samples: label -> rows

function skipsOf({ mode, label }) {
  if (mode !== "precision") return passed;
  if (!skipped.has(label)) skipped.set(label, new Set());
  return skipped.get(label);
}

const request = (query) => ({ ...query, skipped: [...skipsOf(query)] });
const unsaved = () => view.cards.filter((card) => card.failed.length);
const isOpen = (card) => card.node.dataset.state === "open";

function report(message) {
  $("#error").hidden = !message;
  $("#error span").textContent = message ?? "";
  $("#retry").hidden = !unsaved().length;
}

// Pages

function nextMode() {
  const found = view.cards.some((card) => card.answers.some(({ label, present }) => present && label === card.label));
  return view.leads && found ? "learn" : view.query.mode;
}

// Any reply of the server may bring a new count, or a warning about the file.
function drawStatus(reply = null) {
  const total = (setup.answers = reply?.total ?? setup.answers);
  setup.warning = reply?.warning ?? setup.warning;
  $("#warning").hidden = !($("#warning").textContent = setup.warning ?? "");
  const state = saving ? "Saving…" : unsaved().length ? "Some answers are not saved" : null;
  $("#saved").textContent = state ?? `${count(total, "answer")} saved in ${setup.labels}`;
  $("#next").textContent = nextMode() === "learn" ? "Retrain, next page" : "Next page";
  $("#next").classList.toggle("main", !view.cards.some(isOpen));
  $("#undo").disabled = !history.length;
}

function show(next) {
  view = next;
  const { mode, label, threshold } = view.query;
  const headless = mode === "precision" && !setup.head_classes;
  for (const tab of $("nav").children) tab.ariaCurrent = tab.dataset.mode === mode;
  $("#ask").hidden = mode === "precision";
  $("#draw").hidden = mode !== "precision" || headless;
  if (mode !== "precision") $("#species").value = label ?? "";
  else if (!headless) [$("#class").value, $("#threshold").value] = [label, threshold];
  $("#about").textContent = MODES[mode][0] + (setup.speed === 1 ? "" : ` Played at ${setup.speed} times the speed.`);
  $("#cards").replaceChildren(...view.cards.map((card) => card.node));
  $("#cards").hidden = !($("#empty").hidden = view.cards.length > 0);
  $("#empty").textContent = headless
    ? `Precision is measured for a fixed head. Make one with\n\n${setup.train}\n\nand start again with --head head.`
    : MODES[mode][1];
  moveTo(view.at);
  drawStatus();
}

// `choose` gives the query only when its turn comes, by which time the answers before it are on disk.
function load(choose, leads = false) {
  $("#cards").ariaBusy = loading = true;
  player.stop();
  return inTurn(async () => {
    try {
      if (unsaved().length) return $("#retry").focus();
      const query = choose();
      const headless = query.mode === "precision" && !setup.head_classes;
      const page = headless ? { cards: [] } : await post("page", request(query));
      learnNames(page.label ? [page.label] : []);
      if (!headless) drawFigures(page.figures);
      drawEstimate(page.estimate);
      report(null);
      show({ query: { ...query, label: page.label ?? null }, cards: page.cards.map(makeCard), at: 0, leads });
      drawStatus(page);
      if (query.mode === "search" && !page.label) askSpecies();
    } catch (error) {
      report(error.message);
    } finally {
      $("#cards").ariaBusy = loading = false;
    }
  });
}

function nextPage() {
  load(() => {
    const { mode, offset = 0 } = view.query;
    if (mode === "answered") return { ...view.query, offset: offset + view.cards.filter((c) => c.answers.length).length };
    if (mode !== "precision") for (const card of view.cards.filter(isOpen)) passed.add(card.row);
    return { ...view.query, mode: nextMode() };
  }, view.leads);
}

function open(mode, leads = false) {
  const sample = () => ({ label: $("#class").value, threshold: Number($("#threshold").value) });
  load(() => ({ mode, ...(mode === "precision" ? sample() : { label: $("#species").value.trim() || null }) }), leads);
}

function askSpecies() {
  askName("Which species is in the clip?", null, (name) => {
    $("#species").value = name;
    open("search", view.leads);
  });
}

function retrainSoon() {
  clearTimeout(retrainTimer);
  retrainTimer = setTimeout(async () => {
    const shown = view;
    if (saving || loading) return;
    try {
      const { figures, estimate } = await post("figures", request(view.query));
      if (shown !== view) return;
      drawFigures(figures);
      drawEstimate(estimate);
    } catch (error) {
      if (!unsaved().length) report(error.message);
    }
  }, RETRAIN_AFTER_MS);
}

// Cards

// After the last card comes the button for the next page, so that one key too many changes no answer.
function moveTo(index, focus = true) {
  view.at = Math.max(0, Math.min(index, view.cards.length));
  const tabbed = Math.min(view.at, view.cards.length - 1);
  view.cards.forEach(({ node }, place) => {
    node.ariaCurrent = place === view.at;
    for (const stop of [node, ...node.querySelectorAll("button")]) stop.tabIndex = place === tabbed ? 0 : -1;
  });
  if (!focus || !view.cards.length) return;
  player.stop();
  (view.cards[view.at]?.node ?? $("#next")).focus();
  if ($("#autoplay").checked && view.cards[view.at]) play();
}

const play = () => player.toggle(view.cards[view.at]).catch((error) => report(error.message));
const columns = () => getComputedStyle($("#cards")).gridTemplateColumns.split(" ").length;

function setSkipped(card, value) {
  card.skipped = value;
  skipsOf(view.query)[value ? "add" : "delete"](card.row);
}

// A card shows only the answers that the server has confirmed. `task` resolves to the server's reply.
function save(card, task) {
  [saving, card.saving] = [saving + 1, card.saving + 1];
  drawCard(card);
  drawStatus();
  inTurn(async () => {
    let reply;
    try {
      if (card.failed.length) card.failed.push(task); // it must not overtake the one that failed
      else reply = await task();
    } catch (error) {
      card.failed.push(task);
      report(`Not saved: ${error.message}`);
    }
    [saving, card.saving] = [saving - 1, card.saving - 1];
    card.answers = reply?.answers ?? card.answers;
    learnNames(card.answers.map(({ label }) => label));
    if (!unsaved().length) report(null);
    drawCard(card);
    drawStatus(reply);
    retrainSoon();
  });
}

function retry() {
  for (const card of unsaved()) for (const task of card.failed.splice(0)) save(card, task);
  moveTo(view.at);
}

function act(skip, answers) {
  const card = view.cards[view.at];
  const entry = { view, at: view.at, skipped: card.skipped, step: null };
  history.push(entry);
  setSkipped(card, skip);
  entry.task = async () => {
    if (skip) return null;
    const reply = await post("answer", { row: card.row, answers });
    entry.step = reply.step;
    return reply;
  };
  save(card, entry.task);
}

function answer(...answers) {
  act(false, answers);
  moveTo(view.at + 1);
}

// Another label also says no to the species that was asked about, unless that has a yes already.
function label(name, keep = false) {
  const asked = view.cards[view.at].label;
  const first = asked ? [{ label: asked, present: keep, replace: keep }] : [];
  answer(...first, { label: name, present: true });
}

function undo() {
  if (!history.length || (history.at(-1).view !== view && (saving || unsaved().length))) return;
  const entry = history.pop();
  if (entry.view !== view) show(entry.view);
  moveTo(entry.at);
  const card = view.cards[entry.at];
  setSkipped(card, entry.skipped);
  inTurn(() => (card.failed = card.failed.filter((task) => task !== entry.task)));
  save(card, () => (entry.step === null ? null : post("undo", { step: entry.step })));
}

const ACTIONS = {
  play,
  yes: (card) => (card.label ? answer({ label: card.label, present: true }) : ACTIONS.other(card)),
  no: (card) => card.label && answer({ label: card.label, present: false }),
  other: (card) => askName("What is in this segment?", card.label, label),
  background: () => label("background"),
  skip: () => (act(true), moveTo(view.at + 1)),
  clear: () => act(false, []),
};
const CARD_KEYS = { " ": "play", y: "yes", n: "no", l: "other", b: "background", s: "skip", x: "clear" };
const PAGE_KEYS = {
  enter: nextPage,
  u: undo,
  arrowleft: () => moveTo(view.at - 1),
  arrowright: () => moveTo(view.at + 1),
  arrowup: () => view.at >= columns() && moveTo(view.at - columns()),
  arrowdown: () => moveTo(view.at + columns()),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const typing = event.target.closest("dialog, select, input:not([type=checkbox])");
  const native = event.target.matches("button, input") && (key === " " || key === "enter");
  if (typing || native || event.ctrlKey || event.metaKey || event.altKey) return;
  const card = view.cards[view.at];
  let action = PAGE_KEYS[key];
  if (card && key in CARD_KEYS) action = ACTIONS[CARD_KEYS[key]];
  if (card && /^[1-9]$/.test(key) && names[key - 1]) action = () => label(names[key - 1]);
  if (!action) return;
  event.preventDefault();
  // Neither a held key nor one pressed before the page is there may answer for a segment that nobody has seen.
  if (!loading && (!event.repeat || key.startsWith("arrow"))) action(card);
}

function onCardClick(event) {
  const index = view.cards.findIndex((card) => card.node.contains(event.target));
  if (index < 0 || loading) return;
  const action = event.target.closest("[data-action]")?.dataset.action;
  moveTo(index, false);
  view.cards[index].node.focus();
  if (action) ACTIONS[action](view.cards[index]);
}

async function start() {
  setup = await post("start");
  $("#train").textContent = setup.train;
  $("#species").value = setup.label ?? "";
  $("#species").maxLength = $("#name").maxLength = setup.longest_label;
  $("#class").append(...(setup.head_classes ?? []).map((name) => new Option(name, name)));
  if (setup.head_classes?.includes(setup.label)) $("#class").value = setup.label;
  learnNames(setup.names);
  for (const mode of setup.starts) $(`[data-mode=${mode}]`).hidden = false;

  for (const tab of $("nav").children) tab.addEventListener("click", () => open(tab.dataset.mode));
  for (const form of [$("#ask"), $("#draw")]) {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      open(view.query.mode, view.leads);
    });
  }
  $("#cards").addEventListener("click", onCardClick);
  $("#next").addEventListener("click", () => loading || nextPage());
  $("#undo").addEventListener("click", () => loading || undo());
  $("#retry").addEventListener("click", retry);
  $("#autoplay").addEventListener("click", () => view.cards[view.at]?.node.focus());
  document.addEventListener("keydown", onKey);
  window.addEventListener("beforeunload", (event) => (saving || unsaved().length) && event.preventDefault());
  open(setup.starts[0] ?? "learn", true);
}

start().catch((error) => report(error.message));
