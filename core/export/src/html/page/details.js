// The side panel: one event, and the durations of all that share its name.
import { data, nameOf, slices, statistics } from "./data.js";
import { byId, bytes, count, duration, explainWithheld, formatFigure, make, moment, percent } from "./format.js";
import { laneOf } from "./rows.js";

/** @param {string[][]} pairs */
const list = (pairs) =>
  make("dl", {}, ...pairs.flatMap(([key, value]) => [make("dt", {}, key), make("dd", {}, value)]));

/** @param {import("./data.js").Entry | undefined} row @param {number} ownNs */
function histogram(row, ownNs) {
  /** @type {import("./data.js").Bin[]} */
  const bins = row?.bins ?? [];
  if (!row || bins.length < 2) return [];
  const most = Math.max(...bins.map((bin) => bin[2]));
  const bars = bins.map(([from, to, events]) => {
    const title = `${count(events)} from ${duration(from)} to ${duration(to)}`;
    const bar = make("div", { title, className: ownNs >= from && ownNs < to ? "own" : "" });
    bar.style.height = events > 0 ? `max(2px, ${(events / most) * 100}%)` : "0";
    return bar;
  });
  const summary = `All ${count(row.timed)}: median ${duration(row.median_ns)}, p99 ${duration(row.p99_ns)}`;
  const ends = [duration(row.min_ns), "log scale", duration(row.max_ns)].map((text) => make("span", {}, text));
  return [
    make("p", { className: "faint" }, summary),
    make("div", { className: "histogram", role: "img", ariaLabel: "Histogram of durations" }, ...bars),
    make("div", { className: "ends faint" }, ...ends),
  ];
}

function overview() {
  const devices = data.report.devices.slice(0, 16).map((device) => {
    const rank = device.rank === undefined ? "" : ` of rank ${device.rank}`;
    const title = make("h2", {}, `Device ${device.number}${rank}: ${device.name}`);
    if (device.withheld) return [title, make("p", {}, ...explainWithheld("Busy and idle time are", device.withheld))];
    const busy = `${formatFigure(device, "busy_ns", duration)}, ${formatFigure(device, "busy_share", percent)} of the run`;
    return [
      title,
      list([
        ["busy", busy],
        ["idle", formatFigure(device, "idle_ns", duration)],
      ]),
    ];
  });
  const hints = [...explainWithheld("Advice is", data.report.withheld.advice), "Select an event to see its details."];
  return [...devices.flat(), ...hints.map((text) => make("p", { className: "faint" }, text))];
}

/** @param {number} slice Or -1 for none. @param {number[]} links @param {(slice: number) => void} follow */
export function showSlice(slice, links, follow) {
  if (slice < 0) return byId("details").replaceChildren(...overview());
  const [name, details] = data.looks[slices.look[slice]];
  const [kind, backend, text] = data.names[name];
  const [length, events, call] = [slices.end[slice] - slices.start[slice], slices.events[slice], slices.call[slice]];
  const pairs = [
    ["start", moment(slices.start[slice], 1)],
    ["duration", duration(length)],
    ["on", laneOf(slice).title],
  ];
  if (call >= 0) pairs.push(["since its call", duration(slices.start[slice] - slices.start[call])]);
  if (events > 1) {
    pairs.push(["busy", duration(slices.busyBefore[slice + 1] - slices.busyBefore[slice])]);
  } else {
    const lines = details.split("\n").filter(Boolean);
    pairs.unshift(["kind", `${kind} (${backend})`]);
    for (const [key, value] of lines.map((line) => line.split("\t"))) {
      pairs.push([key, key === "bytes" && Number(value) > 999 ? `${value} (${bytes(Number(value))})` : value]);
    }
  }
  const buttons = links.slice(0, 1).map((other) => {
    const more = links.length > 1 ? ` and ${count(links.length - 1)} more` : "";
    const label = `${call >= 0 ? "Launched by" : "Launched"} ${data.names[nameOf(other)][2].slice(0, 40)}${more}`;
    const onclick = () => {
      follow(other);
      byId("scroller").focus();
    };
    return make("button", { onclick }, label);
  });
  const title = make("h2", {}, events > 1 ? `${count(events)} events, such as ${text}` : text);
  const durations = histogram(statistics.get(name), events > 1 ? -1 : length);
  byId("details").replaceChildren(title, list(pairs), ...durations, ...buttons);
}
