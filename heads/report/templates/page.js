// Conveniences only: the page is complete without them.
for (const section of document.querySelectorAll("section[id]")) {
  const link = document.querySelector("nav").appendChild(document.createElement("a"));
  link.href = "#" + section.id;
  link.textContent = section.querySelector("h2").firstChild.textContent;
}

for (const heading of document.querySelectorAll("th[data-column]")) {
  heading.querySelector("button").onclick = () => {
    const table = heading.closest("table"), column = Number(heading.dataset.column);
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const text = row => row.cells[column].textContent.replaceAll(",", "");
    const number = row => (isNaN(text(row)) ? sign * Number.MAX_VALUE : Number(text(row)));  // blanks go last
    const compare = column === 1 ? (a, b) => text(a).localeCompare(text(b)) : (a, b) => number(a) - number(b);
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => sign * compare(a, b)));
    for (const other of table.querySelectorAll("th")) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  };
}

for (const search of document.querySelectorAll("input[type=search]")) {
  search.oninput = () => {
    for (const row of search.closest("section").querySelectorAll("tbody tr"))
      row.hidden = !row.cells[1].textContent.toLowerCase().includes(search.value.toLowerCase());
  };
}

for (const audio of document.querySelectorAll("audio")) {
  const cursor = audio.parentElement.querySelector(".cursor");
  const follow = () => {
    cursor.hidden = audio.ended;
    cursor.style.left = (100 * audio.currentTime) / audio.duration + "%";
    if (!audio.paused) requestAnimationFrame(follow);
  };
  audio.onplay = () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    follow();
  };
}
