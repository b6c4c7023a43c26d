// Everything that the page shows goes through here, as text.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const count = (n) => whole.format(n);

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export function duration(seconds) {
  for (const [unit, size] of [["days", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size)} ${unit}`;
  }
  return `${Math.ceil(seconds)} s`;
}

// visible spells out the characters with which one key could pass for another.
export const visible = (key) =>
  key === "" ? "(empty)" : key.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// write leaves unchanged text alone, so that it can be selected and copied.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function showState(section, tone, state, detail = "") {
  section.dataset.tone = tone;
  write(section.querySelector(".state"), state);
  write(section.querySelector("pre"), detail);
}

export function showTable(section, rows, note, tone = "") {
  const body = section.querySelector("tbody");
  while (body.rows.length > rows.length) body.deleteRow(-1);
  rows.forEach((cells, i) => {
    const row = body.rows[i] ?? body.insertRow();
    cells.forEach((text, j) => write(row.cells[j] ?? row.insertCell(), text));
  });
  section.dataset.tone = tone;
  write(section.querySelector(".note"), note);
}
