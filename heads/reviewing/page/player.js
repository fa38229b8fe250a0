// Plays one card at a time, with a line that crosses its spectrogram.

import { $ } from "./common.js";

const audio = new Audio();
let playing = null;

export function stop() {
  audio.pause();
  if (playing) $(".cursor", playing.node).hidden = true;
  playing = null;
}

export async function toggle(card) {
  const again = playing === card;
  stop();
  if (again || card.problem) return;
  playing = card;
  audio.src = `sound/${card.row}`;
  try {
    await audio.play();
    follow(card);
  } catch (error) {
    if (error.name === "AbortError") return; // another card was played before this one had loaded
    stop();
    throw new Error(`${card.file} cannot be played. Check that the file is there and that the server is running.`);
  }
}

function follow(card) {
  if (playing !== card) return;
  const cursor = $(".cursor", card.node);
  cursor.hidden = false;
  cursor.style.left = `${(100 * audio.currentTime) / audio.duration}%`;
  requestAnimationFrame(() => follow(card));
}

audio.addEventListener("ended", stop);
