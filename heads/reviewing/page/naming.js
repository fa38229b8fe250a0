// The names of the classes, and the dialog that asks for one.

import { $, element } from "./common.js";

export const names = []; // it only grows, so that a class keeps its digit key
let onName = null;

export function learnNames(more) {
  for (const name of more) {
    if (names.includes(name)) continue;
    names.push(name);
    $("#names").append(new Option(name, name));
  }
}

// Calls `then(name, keep)`, where `keep` says that the species `asked` is there too.
export function askName(prompt, asked, then) {
  onName = then;
  $("#naming form").reset();
  $("#prompt").textContent = prompt;
  $("#keeping").hidden = !asked;
  $("#keeping bdi").textContent = asked ?? "";
  drawChoices();
  $("#naming").showModal();
}

function drawChoices() {
  const typed = $("#name").value.trim().toLowerCase();
  const fitting = [...new Set([...names, "background"])].filter((name) => name.toLowerCase().includes(typed));
  const choices = fitting.map((name) => Object.assign(element("button", name), { type: "button" }));
  for (const choice of choices) choice.addEventListener("click", () => finish(choice.textContent));
  $("#choices").replaceChildren(...choices);
}

function finish(name) {
  if (!name.trim()) return;
  $("#naming").close();
  onName(name.trim(), $("#keep").checked);
}

$("#name").addEventListener("input", drawChoices);
$("#name").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.shiftKey) $("#keep").checked = true;
});
$("#cancel").addEventListener("click", () => $("#naming").close());
$("#naming form").addEventListener("submit", (event) => {
  event.preventDefault();
  finish($("#name").value);
});
