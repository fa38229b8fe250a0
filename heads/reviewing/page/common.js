// Small tools. Text only ever enters the page through textContent, so names and labels cannot become markup.

export const $ = (selector, parent = document) => parent.querySelector(selector);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export async function post(name, body = {}) {
  let response;
  try {
    const headers = { "Content-Type": "application/json" };
    response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
  } catch {
    throw new Error("The server does not answer. Run `heads review` again, and open the address that it prints.");
  }
  const reply = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

let last = Promise.resolve();

// Runs `task` after all earlier ones, so that answers reach the file in the order in which they were typed.
export function inTurn(task) {
  last = last.then(task, task);
  return last;
}
