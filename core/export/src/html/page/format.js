// Numbers as text, and text as elements. Nothing of the user's is ever parsed as markup.

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let unit = 0;
  let rest = value;
  for (; rest >= 999.5 && unit + 1 < units.length; unit++) rest /= step;
  const decimals = unit === 0 || rest >= 99.95 ? 0 : rest >= 9.995 ? 1 : 2;
  return `${rest.toFixed(decimals)} ${units[unit]}`;
}

/** @typedef {(value: number) => string} Format */
/** @type {Format} */
export const duration = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
/** @type {Format} */
export const bytes = (size) => scaled(size, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
/** @type {Format} */
export const rate = (perSecond) => scaled(perSecond, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
/** @type {Format} */
export const percent = (share) => `${(share * 100).toFixed(1)}%`;
/** @type {Format} */
export const count = (number) => number.toLocaleString("en-US");

/** @type {Format} */
export const quantity = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 6 });

/** The key of each figure's margin of error. @type {Record<string, string>} */
const ERROR_KEYS = {
  total_ns: "error_ns",
  share: "share_error",
  device_ns: "device_error_ns",
  busy_ns: "busy_error_ns",
  idle_ns: "idle_error_ns",
  busy_share: "busy_share_error",
};

/** Marks an estimate and adds its error. @param {Record<string, any>} entry @param {string} key @param {Format} format */
export function formatFigure(entry, key, format) {
  if (entry[key] === undefined || entry[key] === null) return "-";
  const [text, error] = [format(entry[key]), entry[ERROR_KEYS[key]]];
  if (error !== undefined) return `~${text} ± ${format(error)}`;
  return entry.is_estimate && key in ERROR_KEYS ? `~${text}` : text;
}

/** @param {string} subject @param {string | undefined} reason */
export const explainWithheld = (subject, reason) => (reason ? [`${subject} withheld, because ${reason}.`] : []);

/** A moment, to the digit that `step` changes. @param {number} ns @param {number} step */
export function moment(ns, step) {
  const [size, unit] = ns >= 1e9 || step >= 1e8 ? [1e9, "s"] : [1e6, "ms"];
  return `${(ns / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)))} ${unit}`;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
