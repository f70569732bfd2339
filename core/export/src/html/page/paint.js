// Draws one frame. The work grows with the pixels, not with the events.
import { bisect, data, nameOf, slices } from "./data.js";
import { bytes, count, moment } from "./format.js";
import { firstEndingAfter, LABEL_WIDTH, laneOf, RULER_HEIGHT, rows } from "./rows.js";

/**
 * @typedef {object} View
 * @property {number} from The time at the left edge.
 * @property {number} to
 * @property {number} width
 * @property {number} height
 * @property {number} scroll
 * @property {number} selected A slice, or -1.
 * @property {number[]} links The other ends of the selected slice's arrows.
 * @property {boolean[] | undefined} matches By name, during a search.
 * @property {Record<"page" | "band" | "rule" | "ink" | "faint" | "accent", string>} theme
 * @typedef {import("./rows.js").Row} Row
 * @typedef {CanvasRenderingContext2D} Pen
 */

/** With more work than this in view, only the selected slice has arrows. */
const MAX_ARROWS = 40;
const MAX_LINKS = 200;
const TEXT_ON_SLICES = "#10141a";

const HUES = /** @type {Record<string, number>} */ ({ kernel: 150, copy: 65, call: 255, range: 320 });
const colours = data.names.map(([kind], index) => {
  const shift = ((index * 0.618034) % 1) - 0.5;
  return `oklch(${0.78 + shift * 0.08} ${kind in HUES ? 0.12 : 0.03} ${(HUES[kind] ?? 0) + shift * 60})`;
});
const labels = data.names.map(([kind, , text]) =>
  (kind === "kernel" ? text.replace(/^void /, "") : text).slice(0, 200),
);

/** @param {View} view @param {number} time */
const xOf = (view, time) => LABEL_WIDTH + ((time - view.from) / (view.to - view.from)) * (view.width - LABEL_WIDTH);
/** @param {View} view @param {number} x */
export const timeAt = (view, x) => view.from + ((x - LABEL_WIDTH) / (view.width - LABEL_WIDTH)) * (view.to - view.from);

/** @param {Pen} pen @param {string} text @param {number} x @param {number} y @param {number} room */
function write(pen, text, x, y, room) {
  const width = pen.measureText(text).width;
  const kept = Math.floor((text.length * room) / width) - 2;
  if (width <= room) pen.fillText(text, x, y);
  else if (kept > 1) pen.fillText(`${text.slice(0, kept)}…`, x, y, room);
}

/** @param {Pen} pen @param {View} view @param {Row} lane @param {number[]} work Gets the device work in view. */
function paintLane(pen, view, lane, work) {
  const [top, height] = [lane.top - view.scroll + 2, lane.height - 3];
  const pixel = timeAt(view, 1) - timeAt(view, 0);
  for (let slice = firstEndingAfter(lane, view.from); slice < lane.to && slices.start[slice] <= view.to;) {
    const left = Math.max(xOf(view, slices.start[slice]), LABEL_WIDTH);
    const width = Math.min(xOf(view, slices.end[slice]), view.width) - left;
    let [next, name] = [slice + 1, nameOf(slice)];
    let fullness = (slices.busyBefore[next] - slices.busyBefore[slice]) / (slices.end[slice] - slices.start[slice]);
    if (width < 1) {
      // All that ends within this pixel is drawn as one, as strongly as it fills the pixel.
      const edge = timeAt(view, Math.floor(left) + 1);
      next = bisect(next, lane.to, (other) => slices.end[other] > edge);
      const busy = slices.busyBefore[next] - slices.busyBefore[slice];
      const half = slices.busyBefore[slice] + busy / 2;
      name = nameOf(bisect(slice, next - 1, (other) => slices.busyBefore[other + 1] > half));
      fullness = busy / pixel;
      for (let other = slice; view.matches && !view.matches[name] && other < next; other++) name = nameOf(other);
    }
    for (let other = slice; other < next && work.length <= MAX_ARROWS && other < slice + MAX_ARROWS * 2; other++) {
      if (slices.call[other] >= 0) work.push(other);
    }
    const strength = view.matches ? (view.matches[name] ? 1 : 0.12) : 0.4 + 0.6 * Math.min(fullness || 0, 1);
    pen.globalAlpha = strength;
    pen.fillStyle = colours[name];
    pen.fillRect(width < 1 ? Math.floor(left) : left, top, width > 4 ? width - 0.5 : Math.max(width, 1), height);
    if (width > 30) {
      const events = slices.events[slice];
      pen.fillStyle = TEXT_ON_SLICES;
      write(pen, events > 1 ? `${count(events)} events` : labels[name], left + 3, top + height / 2, width - 6);
    }
    slice = next;
  }
  pen.globalAlpha = 1;
}

/** @param {Row} row @param {number} value */
export const counterText = (row, value) => (row.counter?.unit === "bytes" ? bytes(value) : `${value}%`);

/** @param {Pen} pen @param {View} view @param {Row} row */
function paintCounter(pen, view, row) {
  const [points, peak, bottom] = [row.counter?.points ?? [], row.peak ?? 1, row.top - view.scroll + row.height];
  /** @param {number} time */
  const x = (time) => Math.min(Math.max(xOf(view, time), LABEL_WIDTH), view.width);
  pen.beginPath();
  points.forEach(([time, value], index) => {
    const [left, right] = [x(time), x(points[index + 1]?.[0] ?? slices.last)];
    if (right > left) pen.rect(left, bottom, right - left, (-value / peak) * (row.height - 4));
  });
  pen.globalAlpha = 0.55;
  pen.fillStyle = view.theme.accent;
  pen.fill();
  pen.globalAlpha = 1;
  pen.fillStyle = view.theme.faint;
  write(pen, `0 to ${counterText(row, peak)}`, 18, bottom - 10, LABEL_WIDTH - 24);
}

/** @param {Pen} pen @param {View} view @param {number} call @param {number} work */
function paintArrow(pen, view, call, work) {
  const [[x0, y0], [x1, y1]] = [call, work].map((slice) => {
    const lane = laneOf(slice);
    const x = Math.min(Math.max(xOf(view, slices.start[slice]), -1e5), 1e5);
    return [x, lane.top + lane.height / 2 - view.scroll];
  });
  pen.stroke(new Path2D(`M${x0} ${y0 + 8}C${x0} ${y1} ${x1 - 20} ${y1} ${x1 - 4} ${y1}`));
  pen.fill(new Path2D(`M${x1} ${y1}l-6 -3v6z`));
}

/** @param {Pen} pen @param {View} view @param {number[]} work */
function paintArrows(pen, view, work) {
  pen.save();
  pen.clip(new Path2D(`M${LABEL_WIDTH} 0H${view.width}V${view.height}H${LABEL_WIDTH}z`));
  pen.strokeStyle = pen.fillStyle = view.theme.faint;
  pen.globalAlpha = 0.5;
  if (work.length <= MAX_ARROWS) for (const slice of work) paintArrow(pen, view, slices.call[slice], slice);
  const { selected } = view;
  if (selected >= 0) {
    pen.strokeStyle = pen.fillStyle = view.theme.ink;
    [pen.globalAlpha, pen.lineWidth] = [1, 1.5];
    for (const other of view.links.slice(0, MAX_LINKS)) {
      if (slices.call[selected] >= 0) paintArrow(pen, view, other, selected);
      else paintArrow(pen, view, selected, other);
    }
    const [lane, left] = [laneOf(selected), Math.max(xOf(view, slices.start[selected]), 0)];
    const width = Math.min(xOf(view, slices.end[selected]), view.width + 2) - left;
    pen.strokeRect(left, lane.top - view.scroll + 1.5, Math.max(width, 2), lane.height - 2);
  }
  pen.restore();
}

/** @param {Pen} pen @param {View} view */
function paintRuler(pen, view) {
  const least = Math.max(timeAt(view, 90) - timeAt(view, 0), 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * ([1, 2, 5].find((factor) => decade * factor >= least) ?? 10);
  pen.fillStyle = view.theme.page;
  pen.fillRect(0, 0, view.width, RULER_HEIGHT);
  for (let tick = Math.ceil(Math.max(view.from, 0) / step); tick * step <= view.to; tick++) {
    const x = Math.round(xOf(view, tick * step));
    pen.fillStyle = view.theme.faint;
    pen.fillRect(x, 6, 1, RULER_HEIGHT - 6);
    pen.fillText(moment(tick * step, step), x + 4, RULER_HEIGHT / 2);
  }
}

/** @param {Pen} pen @param {View} view */
export function paint(pen, view) {
  pen.fillStyle = view.theme.page;
  pen.fillRect(0, 0, view.width, view.height);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  /** @type {number[]} */
  const work = [];
  for (const row of rows) {
    const top = row.top - view.scroll;
    if (top + row.height < RULER_HEIGHT || top > view.height) continue;
    const isHeading = !row.counter && row.to === row.from;
    pen.fillStyle = isHeading ? view.theme.band : view.theme.rule;
    if (row.isFirst) pen.fillRect(0, top, view.width, isHeading ? row.height : 1);
    pen.fillStyle = view.theme.ink;
    if (isHeading) write(pen, row.title, 8, top + 12, view.width - 16);
    else if (row.isFirst) write(pen, row.title, 18, top + 12, LABEL_WIDTH - 24);
    if (row.counter) paintCounter(pen, view, row);
    else paintLane(pen, view, row, work);
  }
  paintArrows(pen, view, work);
  paintRuler(pen, view);
}
