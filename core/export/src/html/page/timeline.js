// Moves about the timeline, by pointer and by keyboard.
import { bisect, data, linked, nameOf, slices } from "./data.js";
import { showSlice } from "./details.js";
import { byId, duration } from "./format.js";
import { counterText, paint, timeAt } from "./paint.js";
import { fullHeight, LABEL_WIDTH, laneOf, lanes, nearest, RULER_HEIGHT, rowAt } from "./rows.js";

const LEAST_SPAN_NS = 20;
const [scroller, tip] = [byId("scroller"), byId("tip")];
const canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
const canvasPen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));

/** @type {import("./paint.js").View} */
const current = {
  from: 0,
  to: 1,
  width: 0,
  height: 0,
  scroll: 0,
  selected: -1,
  links: [],
  matches: undefined,
  theme: { page: "", band: "", rule: "", ink: "", faint: "", accent: "" },
};

let isFrameDue = false;
function redraw() {
  if (isFrameDue) return;
  isFrameDue = true;
  requestAnimationFrame(() => {
    isFrameDue = false;
    if (current.width <= LABEL_WIDTH) return;
    current.scroll = scroller.scrollTop;
    paint(canvasPen, current);
    canvas.dataset.shows = `${Math.round(current.from)} ${Math.round(current.to)}`;
  });
}

export function readTheme() {
  for (const key of /** @type {(keyof typeof current.theme)[]} */ (Object.keys(current.theme))) {
    canvas.style.color = `var(--${key})`;
    current.theme[key] = getComputedStyle(canvas).color;
  }
  redraw();
}

/** @param {number} from @param {number} wanted */
function show(from, wanted) {
  const margin = (slices.last - slices.first) / 100 + LEAST_SPAN_NS;
  const [first, last] = [slices.first - margin, slices.last + margin];
  const span = Math.min(Math.max(wanted, LEAST_SPAN_NS), last - first);
  current.from = Math.min(Math.max(from, first), last - span);
  current.to = current.from + span;
  redraw();
}

const shownSpan = () => current.to - current.from;
export const showAll = () => show(0, Infinity);
/** @param {number} share */
const pan = (share) => show(current.from + shownSpan() * share, shownSpan());

/** @param {number} factor @param {number} [pivot] */
function zoom(factor, pivot) {
  const selected = current.selected >= 0 ? slices.start[current.selected] : NaN;
  const at = pivot ?? (selected >= current.from && selected <= current.to ? selected : current.from + shownSpan() / 2);
  const span = Math.max(shownSpan() * factor, LEAST_SPAN_NS);
  show(at - ((at - current.from) * span) / shownSpan(), span);
}

/** Selects a slice and brings it into view. @param {number} slice */
export function select(slice) {
  [current.selected, current.links] = [slice, slice >= 0 ? linked(slice) : []];
  showSlice(slice, current.links, select);
  redraw();
  if (slice < 0) return;
  if (slices.end[slice] < current.from || slices.start[slice] > current.to) {
    show(slices.start[slice] - shownSpan() / 3, shownSpan());
  }
  const { top, height } = laneOf(slice);
  scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + height - current.height), top - RULER_HEIGHT);
}

export function zoomToSelection() {
  if (current.selected < 0) return;
  const length = Math.max(slices.end[current.selected] - slices.start[current.selected], 500);
  show(slices.start[current.selected] - length * 2, length * 5);
}

/** Dims all but these names. @param {boolean[] | undefined} matches */
export function highlight(matches) {
  current.matches = matches;
  redraw();
}

/** Selects the next match in time, or with -1 the one before, going round at the ends. @param {1 | -1} direction */
export function selectMatch(direction) {
  const { matches, selected } = current;
  /** @param {number} a @param {number} b */
  const precedes = (a, b) => (slices.start[a] - slices.start[b] || a - b) * direction < 0;
  let [next, first] = [-1, -1];
  for (let slice = 0; matches && slice < slices.length; slice++) {
    if (!matches[nameOf(slice)]) continue;
    if (first < 0 || precedes(slice, first)) first = slice;
    if (selected >= 0 && precedes(selected, slice) && (next < 0 || precedes(slice, next))) next = slice;
  }
  if (first >= 0) select(next >= 0 ? next : first);
}

/** @param {number} along @param {number} across */
function step(along, across) {
  const { selected } = current;
  if (selected < 0) return lanes.length > 0 && select(nearest(lanes[0], current.from).slice);
  const lane = laneOf(selected);
  if (across === 0) return select(Math.min(Math.max(selected + along, lane.from), lane.to - 1));
  select(nearest(lanes[lanes.indexOf(lane) + across] ?? lane, slices.start[selected]).slice);
}

/** @type {Record<string, (event: KeyboardEvent) => unknown>} */
const KEYS = {
  w: () => zoom(1 / 1.5),
  s: () => zoom(1.5),
  "+": () => zoom(1 / 1.5),
  "-": () => zoom(1.5),
  a: () => pan(-0.15),
  d: () => pan(0.15),
  0: showAll,
  f: zoomToSelection,
  l: () => current.links.length > 0 && select(current.links[0]),
  arrowleft: () => step(-1, 0),
  arrowright: () => step(1, 0),
  arrowup: () => step(0, -1),
  arrowdown: () => step(0, 1),
  enter: (event) => selectMatch(event.shiftKey ? -1 : 1),
  escape: () => select(-1),
};

/** @param {MouseEvent} event */
function under(event) {
  const row = event.offsetY < RULER_HEIGHT ? undefined : rowAt(event.offsetY + scroller.scrollTop);
  if (!row || event.offsetX < LABEL_WIDTH) return { slice: -1, text: row?.title };
  const time = timeAt(current, event.offsetX);
  if (row.counter) {
    const { points } = row.counter;
    const point = points[bisect(0, points.length, (index) => points[index][0] > time) - 1];
    return { slice: -1, text: counterText(row, point?.[1] ?? 0) };
  }
  const near = row.to > row.from ? nearest(row, time) : undefined;
  if (!near || near.distance > timeAt(current, 3) - timeAt(current, 0)) return { slice: -1 };
  const { slice } = near;
  return { slice, text: `${duration(slices.end[slice] - slices.start[slice])} ${data.names[nameOf(slice)][2]}` };
}

function followPointer() {
  /** @type {{ x: number, from: number, hasMoved: boolean } | undefined} */
  let drag;
  canvas.onpointerdown = (event) => {
    drag = { x: event.offsetX, from: current.from, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag && (drag.hasMoved || Math.abs(event.offsetX - drag.x) > 3)) {
      drag.hasMoved = true;
      show(drag.from + timeAt(current, drag.x) - timeAt(current, event.offsetX), shownSpan());
    }
    const text = drag ? undefined : under(event).text;
    tip.hidden = !text;
    tip.textContent = text?.slice(0, 300) ?? "";
    tip.style.cssText = `left: ${event.clientX + 12}px; top: ${event.clientY + 16}px`;
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.hasMoved) select(under(event).slice);
    drag = undefined;
  };
  canvas.onpointerleave = () => {
    [tip.hidden, drag] = [true, undefined];
  };
  canvas.ondblclick = zoomToSelection;
  canvas.onwheel = (event) => {
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
    const canScroll = scroller.scrollHeight > scroller.clientHeight;
    if (Math.abs(sideways) >= Math.abs(event.deltaY)) pan(sideways / current.width);
    else if (event.ctrlKey || event.metaKey || !canScroll) zoom(1.003 ** event.deltaY, timeAt(current, event.offsetX));
    else return;
    event.preventDefault();
  };
}

export function startTimeline() {
  byId("extent").style.minHeight = `${fullHeight}px`;
  new ResizeObserver(() => {
    [current.width, current.height] = [scroller.clientWidth, scroller.clientHeight];
    [canvas.width, canvas.height] = [current.width * devicePixelRatio, current.height * devicePixelRatio];
    [canvas.style.width, canvas.style.height] = [`${current.width}px`, `${current.height}px`];
    canvasPen.scale(devicePixelRatio, devicePixelRatio);
    redraw();
  }).observe(scroller);
  scroller.onscroll = redraw;
  scroller.onkeydown = (event) => {
    const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : KEYS[event.key.toLowerCase()];
    if (action) event.preventDefault();
    action?.(event);
  };
  followPointer();
  readTheme();
  showAll();
  select(-1);
  scroller.focus();
}
