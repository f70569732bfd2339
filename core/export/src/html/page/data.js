// The capture, unpacked. `html/mod.rs` and `html/slices.rs` write it.
import { byId } from "./format.js";

/**
 * @typedef {Record<string, any>} Entry A member of one of the lists of `prof report --json`.
 * @typedef {{ title: string, unit: "percent" | "bytes", points: [number, number][] }} Counter
 * @typedef {[from: number, to: number, count: number]} Bin
 * @typedef {object} Totals The members of the report that are not lists of entries.
 * @property {number} duration_ns
 * @property {number} start_ns
 * @property {number} events
 * @property {string[]} filters
 * @property {string | null} no_kernel
 * @property {Record<string, string | undefined>} withheld
 */

/**
 * @typedef {object} Data
 * @property {Record<string, Entry[]> & Totals} report
 * @property {number} unfinished
 * @property {string[]} remarks
 * @property {[kind: string, backend: string, text: string][]} names
 * @property {[name: number, bins: Bin[]][]} histograms
 * @property {Counter[]} counters
 * @property {{ process: string, title: string, lanes: number[] }[]} tracks
 * @property {[name: number, details: string][]} looks
 */

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent);

const TABLES = ["kernels", "copies", "commands", "ranges", "calls", "others"];

/** Each name's row of the report, and its histogram. @type {Map<number, Entry>} */
export const statistics = new Map();
TABLES.flatMap((table) => data.report[table]).forEach((row, index) => {
  [row.index, row.bins] = data.histograms[index];
  statistics.set(row.index, row);
});

/** Lane after lane; within a lane they are in order and do not overlap. Times are since the start. */
export const slices = unpackSlices();

/** @param {number} slice */
export const nameOf = (slice) => data.looks[slices.look[slice]][0];

/** @param {string} text @returns {Uint8Array} */
function decodeBase64(text) {
  const binary = atob(text);
  const decoded = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) decoded[index] = binary.charCodeAt(index);
  return decoded;
}

function unpackSlices() {
  const packed = decodeBase64(byId("slices").textContent);
  byId("slices").remove();
  let position = 0;
  const next = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = packed[position++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  const lanes = data.tracks.flatMap((track) => track.lanes);
  const length = lanes.reduce((sum, lane) => sum + lane, 0);
  const [start, end] = [new Float64Array(length), new Float64Array(length)];
  /** The busy time of all the slices before each. */
  const busyBefore = new Float64Array(length + 1);
  const [look, events] = [new Uint32Array(length), new Uint32Array(length).fill(1)];
  /** For device work, the slice of its call; otherwise -1. */
  const call = new Int32Array(length).fill(-1);
  let [slice, lastCall, first, last] = [0, -1, Infinity, 0];
  for (const lane of lanes) {
    let time = 0;
    for (const stop = slice + lane; slice < stop; slice++) {
      time += next();
      let busy = next();
      start[slice] = time;
      time += busy;
      end[slice] = time;
      const flags = next();
      look[slice] = flags >> 2;
      if (flags & 2) {
        const step = next();
        lastCall += step & 1 ? -(step >> 1) : step >> 1;
        call[slice] = lastCall;
      } else if (flags & 1) {
        events[slice] = next();
        busy = next();
      }
      busyBefore[slice + 1] = busyBefore[slice] + busy;
    }
    [first, last] = [Math.min(first, start[slice - lane]), Math.max(last, time)];
  }
  return { length, start, end, busyBefore, look, events, call, first: Math.min(first, last), last };
}

/** The first index in `from..to` that passes `isPast`, or `to`.
 * @param {number} from @param {number} to @param {(index: number) => boolean} isPast */
export function bisect(from, to, isPast) {
  let low = from;
  let high = to;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The other ends of a slice's arrows. @param {number} slice */
export function linked(slice) {
  if (slices.call[slice] >= 0) return [slices.call[slice]];
  const work = [];
  for (let at = slices.call.indexOf(slice); at >= 0; at = slices.call.indexOf(slice, at + 1)) work.push(at);
  return work;
}
