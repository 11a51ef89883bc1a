// Lays hover, zoom and handles over a picture that Python drew; _plots/scene.py describes the data.
// Nothing here is state that matters: every wish goes to the model, and comes back as a new scene.
// Users' text only ever becomes textContent or an attribute.

const SVG = "http://www.w3.org/2000/svg";
const WIDTH_STEP = 20, LEAST_DRAG = 6; // pixels
const HINT = "Point to read, drag across to zoom, and click the legend to hide.";
const KEYS = "Arrow keys read, + and - zoom, 0 shows all, and Enter picks.";

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// An axis is [low, high, is logarithmic]. A share runs from 0 to 1 along it.
const valueAt = ([low, high, log], share) =>
  log ? low * (high / low) ** share : low + (high - low) * share;
const shareOf = ([low, high, log], value) =>
  log ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low);

function add(parent, tag, attributes = {}, text = "") {
  const isSvg = tag === "svg" || tag === "path";
  const child = isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

// Elements are kept by their place, so that focus and a drag outlast a new picture.
function keep(elements, count, make) {
  while (elements.length > count) elements.pop().remove();
  while (elements.length < count) elements.push(make(elements.length));
}

// One wish is under way at a time, and a newer one of its kind replaces one that waits. So a drag
// is never more than one step behind. Every click on the legend counts.
function sender(model) {
  const waiting = new Map();
  let isBusy = false;
  const next = () => {
    const [first] = waiting;
    isBusy = first !== undefined;
    if (isBusy) {
      waiting.delete(first[0]);
      model.send(first[1]);
    }
  };
  model.on("msg:custom", next);
  return (action, ...values) => {
    const own = { drag: `drag ${values[0]}`, nudge: `nudge ${values[0]}`, toggle: Symbol() };
    const kind = own[action] ?? action;
    if (action === "nudge") values[1] += waiting.get(kind)?.[2] ?? 0;
    waiting.delete(kind); // so that it comes after the others
    waiting.set(kind, [action, ...values]);
    if (!isBusy) next();
  };
}

class Plot {
  constructor(model, root) {
    Object.assign(this, { model, send: sender(model), panels: [], keys: [], handles: [] });
    root.className += " perfkit-plot tex2jax_ignore mathjax_ignore";
    // In a notebook, these keys would otherwise move between cells or restart the kernel.
    root.dataset.lmSuppressShortcuts = "true";
    this.rule = add(root, "style");
    this.message = add(root, "div", { class: "message" });
    this.stage = add(root, "div", { class: "stage" });
    this.image = add(this.stage, "img", { alt: "Plot of the timings", draggable: "false" });
    this.strokes = add(this.stage, "svg", { "aria-hidden": "true" });
    this.layers = [0, 1, 2].map(() => add(this.stage, "div")); // in the order of the Tab key
    this.cursor = add(this.stage, "div", { class: "cursor", hidden: "" });
    this.brush = add(this.stage, "div", { class: "brush", hidden: "" });
    this.tip = add(root, "div", { class: "tip", role: "tooltip", popover: "manual" });
    this.tip.setAttribute("aria-live", "polite");
    this.tools = add(root, "div", { class: "tools" });
    this.hint = add(this.tools, "span", { class: "hint" }, HINT);
    this.showAll = this.button("Show all kernels", () => this.send("hide", []));
    this.zoomOut = this.button("Zoom out", () => this.send("zoom_out"));
  }

  button(text, action) {
    const button = add(this.tools, "button", { class: "jupyter-button" }, text);
    button.onclick = action;
    return button;
  }

  place(element, [left, top, width, height]) {
    const percent = (value, axis) =>
      value === undefined ? "" : `${(100 * value) / this.scene.size[axis]}%`;
    Object.assign(element.style, { left: percent(left, 0), top: percent(top, 1) });
    Object.assign(element.style, { width: percent(width, 0), height: percent(height, 1) });
  }

  draw() {
    const scene = this.model.get("scene"), still = `.${this.model.get("still").name}`;
    const isLive = !this.rule.closest(".jupyter-widgets-disconnected");
    const hiding = `${still}, .jp-OutputArea-child:has(${still}) {display: none !important}`;
    const rule = isLive ? hiding : "";
    if (this.rule.textContent !== rule) this.rule.textContent = rule;
    if (scene !== this.scene) this.drawScene((this.scene = scene));
    if (scene.image) this.drawOverlay(this.model.get("overlay"));
  }

  drawScene(scene) {
    this.message.hidden = Boolean(scene.image);
    this.stage.hidden = this.tools.hidden = !scene.image;
    this.message.textContent = scene.message ?? "";
    this.hint.textContent = scene.hint ?? HINT;
    URL.revokeObjectURL(this.image.src);
    if (!scene.image) return this.leave();
    this.image.src = URL.createObjectURL(new Blob([scene.image], { type: "image/png" }));
    this.image.style.aspectRatio = scene.size.join(" / ");
    this.strokes.setAttribute("viewBox", `0 0 ${scene.size.join(" ")}`);
    keep(this.panels, scene.panels.length, (index) => this.newPanel(index));
    scene.panels.forEach((panel, index) => {
      this.place(this.panels[index], panel.box);
      const name = panel.runs ? "Map" : panel.isStrip ? "Regret" : "Curves";
      this.panels[index].setAttribute("aria-label", name);
    });
    keep(this.keys, scene.keys.length, (index) => this.newKey(index));
    scene.keys.forEach(({ label, shown, box }, index) => {
      this.place(this.keys[index], box);
      Object.assign(this.keys[index], { title: label, ariaLabel: label, ariaPressed: `${shown}` });
    });
    this.showAll.hidden = scene.keys.every((key) => key.shown);
    this.zoomOut.hidden = !scene.isZoomed;
    if (this.spot && scene.panels[this.spot.index]) this.point(this.spot);
    else this.leave();
  }

  drawOverlay({ strokes, handles }) {
    this.strokes.replaceChildren();
    for (const { kind, clip, path, width, opacity, dashes } of strokes) {
      const [x, y, across, down] = clip;
      const frame = { x, y, width: across, height: down, viewBox: clip.join(" ") };
      const looks = { "stroke-width": width, "stroke-dasharray": dashes, opacity };
      add(add(this.strokes, "svg", frame), "path", { d: path, "data-kind": kind, ...looks });
    }
    this.grips = this.model.get("is_locked") ? [] : handles;
    this.drawHandles();
  }

  drawHandles() {
    keep(this.handles, this.grips.length, (index) => this.newHandle(index));
    this.grips.forEach(({ panel, step, name, text, size, isAbove }, index) => {
      const { box, x } = this.scene.panels[panel], element = this.handles[index];
      const isHeld = this.held?.index === index, beyond = isAbove ? 2 : -1;
      const exact = isHeld ? this.held.share : size === null ? beyond : shareOf(x, size);
      const share = clamp(exact, 0, 1);
      this.place(element, [box[0] + share * box[2], box[1], undefined, box[3]]);
      element.classList.toggle("held", isHeld);
      element.classList.toggle("outside", share !== exact);
      element.style.setProperty("--grip", `${12 + ((16 * step) % 64)}%`);
      Object.assign(element, { title: `${name} ${text}`, ariaLabel: name, ariaValueText: text });
      // The same threshold stands in every panel, and one of them is enough for the keyboard.
      Object.assign(element, { tabIndex: panel ? -1 : 0, ariaHidden: `${panel > 0}` });
      element.ariaValueNow = `${Math.round(100 * share)}`;
    });
  }

  newKey(index) {
    const key = add(this.layers[2], "button", { class: "key" });
    key.onclick = ({ shiftKey }) => {
      const labels = this.scene.keys.map(({ label }) => label);
      if (shiftKey) this.send("hide", labels.filter((_, place) => place !== index));
      else this.send("toggle", labels[index]);
    };
    return key;
  }

  newHandle(index) {
    const handle = add(this.layers[1], "div", { class: "handle", role: "slider" });
    handle.onpointerdown = (event) => {
      handle.setPointerCapture(event.pointerId);
      this.leave();
    };
    handle.onpointermove = (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) {
        return this.point(this.spotOf(this.grips[index].panel, event));
      }
      const { panel, step } = this.grips[index], { x } = this.spotOf(panel, event);
      this.held = { index, share: x }; // it follows the mouse at once, and its regret soon after
      this.drawHandles();
      this.send("drag", step, panel, valueAt(this.scene.panels[panel].x, x));
    };
    handle.onlostpointercapture = () => {
      this.held = null;
      this.drawHandles();
    };
    handle.onpointerleave = () => this.leave();
    handle.onkeydown = (event) => {
      const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -15, PageUp: 15 };
      if (!(event.key in steps)) return;
      event.preventDefault();
      event.stopPropagation();
      this.send("nudge", this.grips[index].step, steps[event.key]);
    };
    return handle;
  }

  newPanel(index) {
    const panel = add(this.layers[0], "div", { class: "panel", tabindex: 0, role: "application" });
    let start = null;
    const isDrag = (event) =>
      Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > LEAST_DRAG;
    panel.onpointerdown = (event) => {
      if (event.button) return;
      panel.setPointerCapture(event.pointerId);
      start = event;
    };
    panel.onpointermove = (event) => {
      const spot = this.spotOf(index, event);
      if (start && isDrag(event)) this.showBrush(this.spotOf(index, start), spot);
      else this.point(spot);
    };
    panel.onpointerup = (event) => {
      const spot = this.spotOf(index, event);
      if (start && isDrag(event)) this.zoom(this.spotOf(index, start), spot);
      else if (start) this.pick(spot);
    };
    panel.onlostpointercapture = () => {
      start = null;
      this.brush.hidden = true;
    };
    panel.ondblclick = () => this.send("zoom_out");
    panel.onpointerleave = () => this.leave();
    panel.onfocus = () => {
      if (!panel.matches(":focus-visible")) return;
      this.hint.textContent = KEYS;
      this.point({ index, x: 0.5, y: 0.5 });
    };
    panel.onblur = () => {
      this.hint.textContent = this.scene.hint ?? HINT;
      this.leave();
    };
    panel.onkeydown = (event) => {
      const spot = this.spot?.index === index ? this.spot : { index, x: 0.5, y: 0.5 };
      if (event.ctrlKey || event.metaKey || event.altKey || !this.press(event.key, spot)) return;
      event.preventDefault();
      event.stopPropagation();
    };
    return panel;
  }

  // A spot is a panel's index, and the shares across and up it.
  spotOf(index, { clientX, clientY }) {
    const { left, bottom, width, height } = this.panels[index].getBoundingClientRect();
    const [x, y] = [(clientX - left) / width, (bottom - clientY) / height];
    return { index, x: clamp(x, 0, 1), y: clamp(y, 0, 1) };
  }

  press(key, spot) {
    const panel = this.scene.panels[spot.index];
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[key];
    if (move && panel.runs) {
      const [x, y] = [spot.x + move[0] / 30, spot.y + move[1] / 30];
      this.point({ ...spot, x: clamp(x, 0, 1), y: clamp(y, 0, 1) });
    } else if (move) {
      const next = panel.readings[this.nearest(spot) + move[0]];
      this.point(next ? { ...spot, x: shareOf(panel.x, next.size) } : spot);
    } else if (factor) {
      const around = (end) => ({ x: spot.x + (end - spot.x) * factor, y: spot.y + (end - spot.y) * factor });
      this.zoom({ ...spot, ...around(0) }, around(1));
    } else if (key === "0") this.send("zoom_out");
    else if (key === "Enter") this.pick(spot);
    else if (key === "Escape" && this.spot) this.leave();
    else return false;
    return true;
  }

  zoom(from, to) {
    const panel = this.scene.panels[from.index];
    const span = (axis) => [from[axis], to[axis]].sort((a, b) => a - b).map((share) => valueAt(panel[axis], share));
    if (panel.runs) this.send("zoom_map", span("x"), span("y"));
    else this.send("zoom", ...span("x"));
  }

  pick({ index, x, y }) {
    const panel = this.scene.panels[index];
    if (panel.runs) this.send("pick_slice", valueAt(panel.x, x), valueAt(panel.y, y));
    else this.send("pick_size", valueAt(panel.x, x));
  }

  showBrush(from, to) {
    const { box: [left, top, width, height], runs } = this.scene.panels[from.index];
    const [upper, tall] = runs ? [Math.max(from.y, to.y), Math.abs(from.y - to.y)] : [1, 1];
    this.leave();
    this.brush.hidden = false;
    this.place(this.brush, [
      left + Math.min(from.x, to.x) * width, top + (1 - upper) * height,
      Math.abs(from.x - to.x) * width, tall * height,
    ]);
  }

  nearest({ index, x }) {
    const panel = this.scene.panels[index];
    const gaps = panel.readings.map(({ size }) => Math.abs(shareOf(panel.x, size) - x));
    return gaps.indexOf(Math.min(...gaps));
  }

  point(spot) {
    const panel = this.scene.panels[spot.index], [left, top, width, height] = panel.box;
    if (!panel.runs && !panel.readings.length) return this.leave();
    let { x } = (this.spot = spot);
    this.tip.replaceChildren();
    if (panel.runs) {
      const cell = (share, cells) => Math.min(Math.floor(share * cells.length), cells.length - 1);
      const [column, row] = [cell(x, panel.xs), cell(spot.y, panel.ys)];
      let rest = column;
      const [, text] = panel.runs[row].find(([length]) => (rest -= length) < 0);
      add(this.tip, "b", {}, panel.texts[text]);
      add(this.tip, "div", {}, `${panel.xs[column]}, ${panel.ys[row]}`);
      this.place(this.cursor, [left + x * width, top + (1 - spot.y) * height]);
    } else {
      const { size, head, rows, note } = panel.readings[this.nearest(spot)];
      const table = add(this.tip, "table"), titles = add(table, "tr");
      for (const text of head) add(titles, "th", {}, text);
      for (const [colour, name, ...cells] of rows) {
        const line = add(table, "tr"), first = add(line, "td");
        add(first, "span", { class: "swatch" }).style.background = colour;
        first.append(name);
        for (const text of cells) add(line, "td", {}, text);
      }
      if (note) add(this.tip, "div", { class: "hint" }, note);
      x = shareOf(panel.x, size);
      this.place(this.cursor, [left + x * width, top, 0, height]);
    }
    this.cursor.hidden = false;
    this.cursor.classList.toggle("dot", Boolean(panel.runs));
    this.showTip(this.panels[spot.index].getBoundingClientRect(), x, panel.runs ? spot.y : 0);
  }

  // Below the spot, or below the curves, so that it does not hide what is read.
  showTip(frame, x, y) {
    this.tip.togglePopover(true);
    const [across, down] = [frame.left + x * frame.width, frame.bottom - y * frame.height];
    const { offsetWidth: width, offsetHeight: height } = this.tip;
    const left = across + 16 + width < innerWidth ? across + 16 : Math.max(across - 16 - width, 0);
    this.tip.style.left = `${left}px`;
    this.tip.style.top = `${clamp(down + 16, 0, Math.max(innerHeight - height - 4, 0))}px`;
  }

  leave() {
    this.spot = null;
    this.cursor.hidden = true;
    if (this.tip.isConnected) this.tip.togglePopover(false);
  }
}

function render({ model, el }) {
  const plot = new Plot(model, el);
  for (const name of ["scene", "overlay", "is_locked"]) model.on(`change:${name}`, () => plot.draw());
  model.on("comm_live_update", () => setTimeout(() => plot.draw())); // once its class has changed
  plot.draw();
  // Python draws for the width that there is, so that text keeps its size in a narrow window.
  let reported = 0;
  const watcher = new ResizeObserver(() => {
    const width = WIDTH_STEP * Math.floor(el.clientWidth / WIDTH_STEP);
    // A scroll bar that comes with a taller picture must not start an endless exchange.
    if (width && Math.abs(width - reported) > WIDTH_STEP) plot.send("resize", (reported = width));
  });
  watcher.observe(el);
  return () => {
    watcher.disconnect();
    URL.revokeObjectURL(plot.image.src);
  };
}

// JupyterLab forgets on a reload which output a display id stands for, so it is found by its text.
function writeStill(model) {
  const { name, data } = model.get("still");
  for (const { outputs } of (data && model.widget_manager?.context?.model?.cells) ?? []) {
    for (let place = 0; place < (outputs?.length ?? 0); place++) {
      const page = `${outputs.get(place).data["text/html"]}`;
      if (page.includes(name) && page !== data["text/html"]) {
        outputs.set(place, { output_type: "display_data", data, metadata: {} });
      }
    }
  }
}

function initialize({ model }) {
  model.on("change:still", () => writeStill(model));
  writeStill(model);
}

export default { initialize, render };
