import { count, write } from "./text.js";

const span = 60_000;

// Chart draws a counter's increase a second over the last minute.
export class Chart {
  #section;
  #last;
  #points = [];

  constructor(section) {
    this.#section = section;
    section.append(document.getElementById("chart").content.cloneNode(true));
  }

  add(total) {
    const at = performance.now();
    if (this.#last) {
      const rate = ((total - this.#last.total) * 1000) / (at - this.#last.at);
      this.#points.push({ from: this.#last.at, at, rate: Math.max(rate, 0) });
    }
    this.#last = { at, total };
    this.#draw(at);
  }

  // interrupt leaves a gap, for a time about which nothing is known.
  interrupt() {
    this.#last = undefined;
    this.#draw(performance.now());
  }

  #draw(now) {
    const points = (this.#points = this.#points.filter((point) => now - point.at < span));
    const peak = Math.max(0, ...points.map((point) => point.rate));
    const x = (at) => Math.max(0, 100 - (100 * (now - at)) / span);
    let line = "";
    let area = "";
    points.forEach(({ from, at, rate }, i) => {
      const y = 100 - (95 * rate) / Math.max(peak, 1);
      if (points[i - 1]?.at !== from) {
        line += `M${x(from)},${y}`;
        area += `M${x(from)},100V${y}`;
      }
      line += `L${x(at)},${y}`;
      area += `L${x(at)},${y}${points[i + 1]?.from === at ? "" : "V100Z"}`;
    });
    const part = (selector) => this.#section.querySelector(selector);
    part(".line").setAttribute("d", line);
    part(".area").setAttribute("d", area);
    write(part("strong"), points.at(-1)?.at === now ? count(points.at(-1).rate) : "–");
    write(part(".peak"), `peak ${count(peak)}`);
    this.#section.classList.toggle("idle", peak === 0);
  }
}
