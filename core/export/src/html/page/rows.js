// The rows of the timeline, from top to bottom.
import { bisect, data, slices } from "./data.js";

export const RULER_HEIGHT = 22;
export const LABEL_WIDTH = 190;

/**
 * A heading, a counter, or a lane that holds the slices `from..to`.
 * @typedef {object} Row
 * @property {number} top
 * @property {number} height
 * @property {string} title
 * @property {boolean} isFirst Of its track.
 * @property {number} from
 * @property {number} to
 * @property {import("./data.js").Counter} [counter]
 * @property {number} [peak]
 */

/** @type {Row[]} */
export const rows = [];
export let fullHeight = RULER_HEIGHT;

/** @param {string} title @param {number} height @param {Partial<Row>} rest */
function addRow(title, height, rest = {}) {
  rows.push({ top: fullHeight, height, title, isFirst: true, from: 0, to: 0, ...rest });
  fullHeight += height;
}

let slicesPlaced = 0;
data.tracks.forEach((track, index) => {
  if (track.process !== data.tracks[index - 1]?.process) addRow(track.process, 22);
  track.lanes.forEach((length, lane) => {
    addRow(track.title, 22, { isFirst: lane === 0, from: slicesPlaced, to: slicesPlaced + length });
    slicesPlaced += length;
  });
});
if (data.counters.length > 0) addRow("Counters", 22);
for (const counter of data.counters) {
  const least = counter.unit === "percent" ? 100 : 1;
  addRow(counter.title, 36, { counter, peak: Math.max(least, ...counter.points.map((point) => point[1])) });
}

export const lanes = rows.filter((row) => row.to > row.from);

/** @param {number} slice */
export const laneOf = (slice) => lanes[bisect(0, lanes.length, (lane) => lanes[lane].to > slice)];

/** @param {number} y @returns {Row | undefined} */
export const rowAt = (y) => rows[bisect(0, rows.length, (row) => rows[row].top + rows[row].height > y)];

/** @param {Row} lane @param {number} time */
export const firstEndingAfter = (lane, time) => bisect(lane.from, lane.to, (slice) => slices.end[slice] >= time);

/** The slice of a lane that is nearest to `time`, and how far away. @param {Row} lane @param {number} time */
export function nearest(lane, time) {
  const after = Math.min(firstEndingAfter(lane, time), lane.to - 1);
  const candidates = [after, Math.max(after - 1, lane.from)].map((slice) => {
    return { slice, distance: Math.max(slices.start[slice] - time, time - slices.end[slice], 0) };
  });
  return candidates[candidates[1].distance < candidates[0].distance ? 1 : 0];
}
