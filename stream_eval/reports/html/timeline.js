// Draws each timeline of the page with Plotly, afresh for every view, so that a day costs no more than a minute.
"use strict";

const REFERENCE_COLOUR = "#e69f00";
const COLOURS = ["#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#000000"];
const EVENTS = {
  matched: { y: 2, color: "#8a8f98", symbol: "line-ns-open" },
  missed: { y: 1, color: "#d55e00", symbol: "circle-open" },
  false: { y: 0, color: "#882255", symbol: "x-thin-open" },
};
const PIXELS = { curves: 92, events: 44, steps: 20, line: 18, top: 22, bottom: 28, left: 54, right: 20, tick: 80, letter: 7 };
const PAPER = { width: 660, height: 800 }; // in pixels, within the margins of both A4 and Letter
const LEAST_PIXELS = 280;
const NARROW_PIXELS = 560; // below this, a panel's heading takes two lines
const TICKS_S = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];
const MAX_MARKED_S = 40; // in a longer view, a line at every beat would hide the waveforms
const NARROWEST_S = 0.5;
const AROUND_EPOCH_S = 4;
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false };
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1f2328" };

// Plotly reads some HTML in its labels. A user's text is to stay text.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function clock(seconds, digits = 0) {
  const size = Number(Math.abs(seconds).toFixed(digits));
  const [hours, minutes] = [Math.floor(size / 3600), Math.floor(size / 60) % 60];
  const second = (size % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const front = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${seconds < 0 && size ? "−" : ""}${front}:${second}`;
}

function ticks(from, to, width) {
  const step = TICKS_S.find((each) => (to - from) / each <= width / PIXELS.tick + 1) ?? 86400;
  const tickvals = [];
  for (let i = Math.ceil(from / step); i * step <= to; i++) tickvals.push(i * step);
  return { tickvals, ticktext: tickvals.map((t) => clock(t, step < 1 ? 2 : 0)) };
}

// Draws rectangles as one outline, which is far cheaper than a shape for each.
function bands(spans, colour, [low, high] = [0, 1]) {
  return {
    x: spans.flatMap(({ start, end }) => [start, start, end, end, start, null]),
    y: spans.flatMap(() => [low, high, high, low, low, null]),
    mode: "none", fill: "toself", fillcolor: colour, hoverinfo: "skip",
  };
}

// Makes an element of text, after a swatch if a colour is given.
function labelled(text, colour, kind = "") {
  const label = Object.assign(document.createElement("span"), { textContent: text, className: kind });
  if (colour) label.style.setProperty("--swatch", colour);
  return label;
}

class Timeline {
  constructor(section) {
    this.section = section;
    this.plot = section.querySelector(".plot");
    this.data = JSON.parse(section.querySelector("script").textContent);
    this.panels = this.unpackPanels();
    this.chosen = null;
  }

  unpackPanels() {
    const names = [];
    const colourOf = ({ name, isReference }) => {
      if (isReference) return REFERENCE_COLOUR;
      if (!names.includes(name)) names.push(name);
      return COLOURS[names.indexOf(name) % COLOURS.length];
    };
    const panels = this.data.panels.map((panel) => ({
      shaded: [],
      ...panel,
      pixels: panel.events ? PIXELS.events : PIXELS.curves,
      curves: (panel.curves ?? []).map((curve) => ({
        name: curve.name,
        line: { color: colourOf(curve), width: curve.isReference && !panel.marked ? 2 : 1.2, shape: curve.blocks ? "linear" : "hv" },
        inView: curve.blocks ? waveform(curve.blocks) : heldCurve(curve.points, curve.hold_s),
      })),
      events: Object.entries(panel.events ?? {}).map(([kind, packed]) => ({ kind, inView: eventTimes(packed) })),
    }));
    const steps = { title: "Steps", pixels: PIXELS.steps, curves: [], events: [], shaded: [], isSteps: true };
    return this.data.steps.length ? [steps, ...panels] : panels;
  }

  async start() {
    const causes = new Set(this.panels.flatMap(({ shaded }) => shaded.map(([, , cause]) => cause)));
    const key = [...causes].map((cause) => labelled(...this.data.causes[cause], "shade"));
    this.section.querySelector(".key").replaceChildren(...key);
    // Plotly would take a swipe for a drag, and the page could then not be scrolled.
    this.section.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    await this.show(...this.data.span);
    for (const kind of ["resize", "beforeprint", "afterprint"]) {
      addEventListener(kind, () => {
        if (kind !== "resize") this.onPaper = kind === "beforeprint";
        if (this.width === this.plot.layout.width) return;
        this.show(...this.view);
        if (this.data.errors) Plotly.relayout(this.section.querySelector(".motion"), { width: this.width });
      });
    }
    this.plot.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) this.show(...this.plot.layout.xaxis.range);
    });
    this.plot.addEventListener("dblclick", () => this.move("whole"));
    this.plot.on("plotly_doubleclick", () => this.move("whole"));
    this.section.addEventListener("click", ({ target }) => {
      if (target.dataset.move) this.move(target.dataset.move);
      if (target.dataset.start) this.choose(Number(target.dataset.start), Number(target.dataset.end));
    });
    if (this.data.errors) await this.drawErrors();
    this.section.dataset.ready = "true";
  }

  get width() {
    return this.onPaper ? PAPER.width : Math.max(this.section.clientWidth, LEAST_PIXELS);
  }

  move(how) {
    const [from, to] = this.view;
    const width = to - from;
    const views = {
      whole: this.data.span,
      in: [from + width / 3, to - width / 3],
      out: [from - width, to + width],
      earlier: [from - width / 2, to - width / 2],
      later: [from + width / 2, to + width / 2],
    };
    this.show(...views[how]);
  }

  choose(start, end) {
    this.chosen = { start, end };
    this.show(start - AROUND_EPOCH_S, end + AROUND_EPOCH_S);
    this.section.scrollIntoView();
  }

  // Gives the nearest view that lies within the run.
  fitted(from, to) {
    const [first, last] = this.data.span;
    const width = Math.min(Math.max(to - from, NARROWEST_S), last - first);
    const start = Math.min(Math.max((from + to - width) / 2, first), last - width);
    return [start, start + width];
  }

  show(wantedFrom, wantedTo) {
    const [from, to] = (this.view = this.fitted(wantedFrom, wantedTo));
    const digits = to - from < 10 ? 1 : 0;
    this.section.querySelector(".shown").textContent = `${clock(from, digits)} to ${clock(to, digits)}`;
    const headingPixels = PIXELS.line * (this.width < NARROW_PIXELS ? 2 : 1) + 6;
    const [headings, plots] = [this.panels.length * headingPixels, this.panels.reduce((sum, { pixels }) => sum + pixels, 0)];
    const squeeze = this.onPaper ? Math.min(1, Math.max((PAPER.height - headings) / plots, 0.3)) : 1;
    const inner = headings + squeeze * plots;
    const layout = {
      width: this.width, height: inner + PIXELS.top + PIXELS.bottom,
      margin: { l: PIXELS.left, r: PIXELS.right, t: PIXELS.top, b: PIXELS.bottom, autoexpand: false },
      font: FONT, dragmode: "zoom", hovermode: "closest", plot_bgcolor: "#0000", annotations: [], showlegend: false,
      xaxis: { range: [from, to], anchor: "free", position: 0, showgrid: false, zeroline: false, ticks: "outside", ...ticks(from, to, this.width) },
      // The first axis spans all the panels, and carries what is shaded behind them.
      yaxis: { range: [0, 1], visible: false, fixedrange: true },
    };
    // The plot may be taller than the window, so its times stand at the top too.
    layout.xaxis.tickvals.forEach((x, index) => {
      layout.annotations.push({ text: layout.xaxis.ticktext[index], x, y: 1, yref: "paper", yanchor: "bottom", showarrow: false });
    });
    const traces = this.background(from, to);
    let top = inner;
    const labels = this.panels.map((panel, index) => {
      const heading = document.createElement("div");
      heading.append(labelled(panel.title, "", "main"), ...panel.curves.map(({ name, line }) => labelled(name, line.color, "line")));
      heading.style.cssText = `top: ${PIXELS.top + inner - top + 6}px; height: ${headingPixels - 6}px`;
      top -= headingPixels + squeeze * panel.pixels;
      const domain = [Math.max(top, 0) / inner, (top + squeeze * panel.pixels) / inner];
      layout[`yaxis${index + 2}`] = { domain, fixedrange: true, zeroline: false, tickfont: { size: 10 }, ...this.scale(panel) };
      const shaded = spansInView(panel.shaded, from, to);
      for (const cause of new Set(shaded.map(({ name }) => name))) {
        traces.push(bands(shaded.filter(({ name }) => name === cause), `${this.data.causes[cause][1]}38`, domain));
      }
      traces.push(...this.traces(panel, from, to).map((trace) => ({ ...trace, yaxis: `y${index + 2}` })));
      return heading;
    });
    this.section.querySelector(".headings").replaceChildren(...labels);
    return Plotly.react(this.plot, traces, layout, CONFIG);
  }

  scale(panel) {
    if (panel.isSteps) return { range: [0, 1], visible: false };
    if (panel.marked) return { showticklabels: false, showgrid: false };
    if (!panel.events.length) return { nticks: 4, gridcolor: "#e8eaed" };
    const kinds = Object.keys(EVENTS);
    return { range: [-0.6, 2.6], tickvals: kinds.map((kind) => EVENTS[kind].y), ticktext: kinds, showgrid: false };
  }

  background(from, to) {
    // Plotly leaves out an axis that has nothing on it.
    const traces = [{ x: [from], y: [0], mode: "none", hoverinfo: "skip" }];
    if (this.chosen) traces.push(bands([this.chosen], "#f0e44240"));
    const beats = this.panels.find((panel) => panel.isBeats);
    if (beats && to - from <= MAX_MARKED_S) {
      for (const { kind, inView } of beats.events) {
        const times = inView(from, to);
        traces.push({
          x: times.flatMap((t) => [t, t, null]), y: times.flatMap(() => [0, 1, null]),
          mode: "lines", hoverinfo: "skip",
          line: { color: EVENTS[kind].color, width: 1 }, opacity: kind === "matched" ? 0.25 : 0.7,
        });
      }
    }
    return traces;
  }

  traces(panel, from, to) {
    if (panel.isSteps) return this.stepTraces(from, to);
    const curves = panel.curves.map(({ name, line, inView }) => {
      const { x, y } = inView(from, to);
      return {
        x, y, name: literal(name), line, mode: "lines",
        hovertemplate: "%{y:.4~g} at %{x:.2f} s<extra>%{fullData.name}</extra>",
      };
    });
    const events = panel.events.map(({ kind, inView }) => {
      const [x, { y, color, symbol }] = [inView(from, to), EVENTS[kind]];
      return {
        x, y: x.map(() => y), name: kind, mode: "markers", marker: { color, symbol, size: 8, line: { width: 1.5 } },
        hovertemplate: `${kind} at %{x:.3f} s<extra></extra>`,
      };
    });
    return [...curves, ...events];
  }

  stepTraces(from, to) {
    const steps = spansInView(this.data.steps, from, to);
    const cut = ({ start, end, name }) => {
      // Characters beyond the alphabets, such as Chinese ones, are about twice as wide.
      const letter = PIXELS.letter * (/[\u2e80-\uffff]/.test(name) ? 2 : 1);
      const room = Math.floor((((end - start) / (to - from)) * (this.width - PIXELS.left - PIXELS.right)) / letter);
      return name.length <= room ? name : room > 3 ? `${name.slice(0, room - 1)}…` : " ";
    };
    return [
      bands(steps.filter((_, i) => i % 2 === 0), "#dbe7f1"),
      bands(steps.filter((_, i) => i % 2 === 1), "#eceef1"),
      {
        x: steps.map(({ start, end }) => (start + end) / 2), y: steps.map(() => 0.5), mode: "text",
        text: steps.map((step) => literal(cut(step))),
        hovertext: steps.map((step) => literal(step.name)), hoverinfo: "text",
      },
    ];
  }

  async drawErrors() {
    const [t, end, x, y] = ["t", "end", "x", "y"].map((name) => unpack(this.data.errors[name]));
    const plot = this.section.querySelector(".motion");
    const trace = {
      x, y, mode: "markers", marker: { color: COLOURS[0], size: t.length < 1000 ? 7 : 4, opacity: 0.5 },
      text: Array.from(t, (each) => clock(each)), hovertemplate: "%{y:.3~g} at %{text}<extra></extra>",
    };
    const axis = (text) => ({ title: { text }, rangemode: "tozero", fixedrange: true, gridcolor: "#e8eaed" });
    const layout = {
      width: this.width, height: 320, margin: { l: PIXELS.left, r: PIXELS.right, t: 12, b: 48 }, font: FONT, hovermode: "closest",
      xaxis: axis("Motion"), yaxis: axis(literal(this.data.errorTitle)),
    };
    await Plotly.newPlot(plot, [trace], layout, CONFIG);
    plot.on("plotly_click", ({ points: [{ pointIndex }] }) => this.choose(t[pointIndex], end[pointIndex]));
  }
}

for (const section of document.querySelectorAll("section.timeline")) new Timeline(section).start();
