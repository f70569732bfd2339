// Puts the page together.
import { data, nameOf, slices, statistics } from "./data.js";
import { byId, count, duration, make } from "./format.js";
import { startTables } from "./tables.js";
import { highlight, readTheme, select, selectMatch, showAll, startTimeline, zoomToSelection } from "./timeline.js";

function showHeader() {
  const { captures, duration_ns, events, missing_ranks, losses, damaged, filters, no_kernel } = data.report;
  document.title = byId("command").textContent = captures[0].command.join(" ");
  const place = captures.length > 1 ? `${captures.length} captures` : captures[0].host;
  byId("facts").textContent = `${duration(duration_ns)} · ${count(events)} events · ${place}`;
  const remarks = [...data.remarks];
  if (filters.length > 0) remarks.unshift(`Filters: ${filters.join(" ")}`);
  if (no_kernel && events > 0) remarks.push(no_kernel);
  if (missing_ranks.length > 0) remarks.push(`No capture was found for rank ${missing_ranks.slice(0, 50).join(", ")}.`);
  if (losses.length > 0 || damaged) remarks.push("The capture is not complete: see Lost and Notes below.");
  if (events === 0) remarks.push("There are no events to show.");
  byId("remarks").append(...remarks.map((remark) => make("li", {}, remark)));
}

/** @param {number} name */
function selectLongest(name) {
  let [longest, longestNs] = [-1, -1];
  for (let slice = 0; slice < slices.length; slice++) {
    const ns = slices.end[slice] - slices.start[slice];
    if (ns > longestNs && nameOf(slice) === name) [longest, longestNs] = [slice, ns];
  }
  select(longest);
  zoomToSelection();
  byId("scroller").focus();
}

/** @param {(query: string) => void} narrowTables */
function startSearch(narrowTables) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  search.oninput = () => {
    const query = search.value.trim().toLowerCase();
    const matches = data.names.map((name) => name[2].toLowerCase().includes(query));
    const found = matches.reduce((sum, is, name) => sum + (is ? (statistics.get(name)?.count ?? 0) : 0), 0);
    byId("matches").textContent = query ? `${count(found)} found` : "";
    highlight(query ? matches : undefined);
    narrowTables(query);
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter") selectMatch(event.shiftKey ? -1 : 1);
    if (event.key === "Enter" || event.key === "Escape") byId("scroller").focus();
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
    search.select();
  };
}

function startTheme() {
  const [system, { style }] = [matchMedia("(prefers-color-scheme: dark)"), document.documentElement];
  system.onchange = readTheme;
  byId("theme").onclick = () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : system.matches;
    style.colorScheme = isDark ? "light" : "dark";
    readTheme();
  };
}

showHeader();
startSearch(startTables(selectLongest));
startTheme();
byId("fit").onclick = showAll;
startTimeline();
