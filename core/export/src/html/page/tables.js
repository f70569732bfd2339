// The advice and the report's tables, under the timeline.
import { data } from "./data.js";
import {
  byId,
  bytes,
  count,
  duration,
  explainWithheld,
  formatFigure,
  make,
  percent,
  quantity,
  rate,
} from "./format.js";

/**
 * @typedef {import("./data.js").Entry} Entry
 * @typedef {[heading: string, key: string, format?: (value: number) => string]} Column
 * @typedef {{ title: string, entries: Entry[], columns?: Column[], total?: number, remarks?: string[] }} Table
 */

const ROWS_SHOWN = 500;

/** @param {number} ns */
const sinceStart = (ns) => duration(Math.max(ns - data.report.start_ns, 0));

/** Columns that no entry has are left out. @type {Column[]} */
const FIGURES = [
  ["Name", "name"],
  ["Total", "total_ns", duration],
  ["Share", "share", percent],
  ["Count", "count", count],
  ["Mean", "mean_ns", duration],
  ["Median", "median_ns", duration],
  ["p99", "p99_ns", duration],
  ["Launch", "launch_ns", duration],
  ["Queue", "queue_ns", duration],
  ["Bytes", "bytes", bytes],
  ["Memory traffic", "bytes_per_second", rate],
  ["On device", "device_ns", duration],
  ["Backend", "backend"],
];

/** @type {Record<string, string>} */
const LIMITS = { vgprs: "VGPRs", sgprs: "SGPRs", lds: "LDS", workgroup_size: "workgroup size" };

/** An entry for each counter of a row, and for each that it missed. @param {Entry} row @returns {Entry[]} */
function countersOf({ name, index, counters = [], missing_counters = [] }) {
  const missed = missing_counters.map((/** @type {string} */ name) => ({ name, dispatches: 0 }));
  return [...counters, ...missed].map((counter) => ({ ...counter, counter: counter.name, name, index }));
}

/** @param {string} title @param {Entry[]} entries @param {Column[]} columns @returns {Table} */
function makeRowTable(title, entries, columns = FIGURES) {
  const { withheld } = data.report;
  const remarks = [];
  if (entries.some((row) => row.is_estimate || row.device_error_ns !== undefined)) {
    remarks.push("~ is estimated, at 99% confidence, from the launches that were timed. Median and p99 are of those.");
  }
  if (entries.some((row) => row.share === null)) remarks.push(...explainWithheld("Shares are", withheld.share));
  if (title === "Ranges") remarks.push(...explainWithheld("Device time is", withheld.range_device_time));
  return { title, entries, columns, remarks };
}

/** @returns {Table[]} */
function allTables() {
  const { report } = data;
  return [
    { title: "Advice", entries: report.advice },
    makeRowTable("Kernels", report.kernels),
    makeRowTable(
      "Launch shapes",
      report.kernels.flatMap(({ name, index, shapes = [] }) =>
        shapes.map((/** @type {Entry} */ shape) => ({ ...shape, name, index })),
      ),
      FIGURES.toSpliced(1, 0, ["Shape", "shape"]),
    ),
    {
      title: "Counters",
      entries: [...report.kernels, ...report.copies, ...report.commands].flatMap(countersOf),
      remarks: [
        "For one dispatch. Each mean is over the dispatches that have the counter, all counting alike.",
        ...report.counter_remarks.map((remark) => remark.text),
      ],
      columns: [
        ["Name", "name"],
        ["Counter", "counter"],
        ["Mean", "mean", quantity],
        ["Least", "min", quantity],
        ["Most", "max", quantity],
        ["Unit", "unit"],
        ["Dispatches", "dispatches", count],
      ],
    },
    {
      title: "Occupancy",
      entries: report.kernels.flatMap(({ name, index, occupancy }) =>
        occupancy ? [{ ...occupancy, name, index, limit: LIMITS[occupancy.limited_by] }] : [],
      ),
      columns: [
        ["Name", "name"],
        ["Theoretical", "share", percent],
        ["Waves a SIMD", "waves_per_simd", quantity],
        ["Limited by", "limit"],
        ["VGPRs", "vgprs", count],
        ["AGPRs", "agprs", count],
        ["SGPRs", "sgprs", count],
        ["LDS", "lds", bytes],
        ["Workgroup", "workgroup", count],
        ["Dispatches", "dispatches", count],
      ],
    },
    makeRowTable("Copies", report.copies),
    makeRowTable("Other device work", report.commands),
    makeRowTable("Ranges", report.ranges),
    makeRowTable("Calls", report.calls),
    {
      title: "Other events",
      entries: report.others,
      columns: [
        ["Name", "name"],
        ["Kind", "kind"],
        ["Count", "count", count],
      ],
    },
    {
      title: "Bandwidth",
      entries: report.bandwidth,
      columns: [
        ["Direction", "direction"],
        ["At least", "from_bytes", bytes],
        ["Under", "below_bytes", bytes],
        ["Count", "count", count],
        ["Bytes", "bytes", bytes],
        ["Rate", "bytes_per_second", rate],
      ],
    },
    {
      title: "Memory",
      entries: report.memory,
      remarks: explainWithheld("Figures are", report.memory.find((usage) => usage.withheld)?.withheld),
      columns: [
        ["Process", "pid"],
        ["Rank", "rank"],
        ["Allocations", "allocations", count],
        ["Peak", "peak_bytes", bytes],
        ["Never freed", "never_freed_bytes", bytes],
      ],
    },
    {
      title: "Ranks",
      entries: report.captures.length > 1 ? report.captures : [],
      columns: [
        ["Host", "host"],
        ["Rank", "rank"],
        ["Work", "work_ns", duration],
        ["Collectives", "collective_ns", duration],
        ["Start", "start_ns", sinceStart],
        ["Length", "duration_ns", duration],
      ],
    },
    {
      title: "Failed",
      entries: report.failed,
      columns: [
        ["Name", "name"],
        ["Status", "status"],
        ["Count", "count", count],
      ],
    },
    {
      title: "Unfinished",
      entries: report.unfinished,
      total: data.unfinished,
      columns: [
        ["Name", "name"],
        ["Kind", "kind"],
        ["Process", "pid"],
        ["Queue", "queue"],
        ["Begun", "start_ns", sinceStart],
      ],
    },
    {
      title: "Lost",
      entries: report.losses,
      columns: [
        ["Reason", "reason"],
        ["Backend", "backend"],
        ["Count", "count", count],
      ],
    },
    { title: "Notes", entries: report.notes },
  ];
}

/** A piece of advice or a note. @param {Entry} entry */
function article(entry) {
  if (entry.text !== undefined) return make("article", {}, `${entry.backend}: ${entry.text}`);
  const evidence = entry.evidence.map((/** @type {string} */ line) => make("li", {}, line));
  const title = make("h2", {}, `${entry.summary}: up to ${duration(entry.saving_ns)} to gain`);
  return make("article", {}, title, make("ul", {}, ...evidence), make("p", {}, entry.fix));
}

/** @param {Table} table @param {string} query @param {(name: number) => void} choose */
function sortable(table, query, choose) {
  const entries = table.entries.filter((entry) => entry.name?.toLowerCase().includes(query) ?? true);
  const columns = (table.columns ?? []).filter(([, key]) => table.entries.some((entry) => key in entry));
  /** @param {Entry} entry @param {Column} column */
  const cell = (entry, [, key, format]) => {
    const text = formatFigure(entry, key, format ?? String);
    if (key !== "name" || entry.index === undefined) return make("td", { title: text }, text);
    return make("td", {}, make("button", { title: text, onclick: () => choose(entry.index) }, text));
  };
  const body = make("tbody");
  const fill = () => {
    const shown = entries.slice(0, ROWS_SHOWN);
    body.replaceChildren(...shown.map((entry) => make("tr", {}, ...columns.map((column) => cell(entry, column)))));
  };
  const headings = columns.map(([heading, key, format]) => {
    const header = make("th", { scope: "col" });
    const onclick = () => {
      const isRising = header.ariaSort ? header.ariaSort === "descending" : !format;
      for (const other of headings) other.ariaSort = null;
      header.ariaSort = isRising ? "ascending" : "descending";
      entries.sort((a, b) => (Number(a[key] > b[key]) - Number(a[key] < b[key])) * (isRising ? 1 : -1));
      fill();
    };
    header.append(make("button", { onclick }, heading));
    return header;
  });
  fill();
  const [shown, all] = [Math.min(entries.length, ROWS_SHOWN), table.total ?? table.entries.length];
  const rest = make("p", { className: "faint" }, shown < all ? `${count(shown)} of ${count(all)} are shown.` : "");
  const remarks = (table.remarks ?? []).map((text) => make("p", { className: "faint" }, text));
  return [...remarks, make("table", {}, make("thead", {}, make("tr", {}, ...headings)), body), rest];
}

/** Gives a function that narrows the tables to a search. @param {(name: number) => void} choose */
export function startTables(choose) {
  const tables = allTables().filter((table) => table.entries.length > 0);
  let [open, query] = [0, ""];
  const render = () => {
    tabs.forEach((tab, index) => {
      tab.ariaPressed = String(index === open);
    });
    const table = tables[open];
    if (!table) return;
    byId("panel").replaceChildren(...(table.columns ? sortable(table, query, choose) : table.entries.map(article)));
  };
  const tabs = tables.map((table, index) => {
    const onclick = () => {
      open = index;
      render();
    };
    return make("button", { onclick }, `${table.title} (${count(table.total ?? table.entries.length)})`);
  });
  byId("tabs").append(...tabs);
  render();
  return (/** @type {string} */ text) => {
    query = text;
    render();
  };
}
