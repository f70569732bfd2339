// browser.cjs SCENARIO PAGE: uses a page in Chromium as a person would, and prints what it saw as JSON.
const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */

/** @param {Page} page */
const nextFrame = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));

/** @param {Page} page @param {string[]} keys */
async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  await nextFrame(page);
}

/** @param {Page} page @param {string} text */
async function find(page, text) {
  await press(page, "/");
  await page.keyboard.type(text);
  await press(page, "Enter");
}

/** The times at the timeline's edges. @param {Page} page */
const shown = async (page) => (await page.getAttribute("#timeline", "data-shows"))?.split(" ").map(Number);

/** @param {Page} page */
const details = (page) => page.innerText("#details");

/** The corner's colour, and how many colours there are. @param {Page} page */
const pixels = (page) =>
  page.$eval("canvas", (canvas) => {
    const bytes = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    return { corner: bytes[0], colours: new Set(new Uint32Array(new Uint8Array(bytes).buffer)).size };
  });

/** @type {Record<string, (page: Page) => Promise<object>>} */
const scenarios = {
  async tour(page) {
    /** @type {Record<string, unknown>} */
    const seen = { light: await pixels(page), whole: await shown(page), advice: await page.innerText("#panel") };
    await press(page, "w", "w");
    seen.zoomed = await shown(page);
    await press(page, "d");
    seen.panned = await shown(page);
    await find(page, "RARE");
    Object.assign(seen, { matches: await page.innerText("#matches"), found: await details(page) });
    seen.bars = await page.locator(".histogram div").count();
    await press(page, "f", "l");
    seen.caller = await details(page);
    await press(page, "ArrowRight");
    seen.neighbour = await details(page);
    await press(page, "Escape");
    await page.mouse.click(
      500,
      (await page
        .locator("canvas")
        .boundingBox()
        .then((box) => box?.y ?? 0)) + 77,
    );
    seen.clicked = await details(page);

    await page.fill("#search", "");
    await page.getByRole("button", { name: "Kernels" }).press("Enter");
    seen.byTotal = await page.locator("td:first-child").allInnerTexts();
    await page.getByRole("button", { name: "Count" }).press("Enter");
    seen.byCount = await page.locator("td:first-child").allInnerTexts();
    await page.getByRole("button", { name: "Light or dark" }).press("Enter");
    await nextFrame(page);
    return { ...seen, dark: await pixels(page) };
  },

  async read(page) {
    /** @type {Record<string, string[]>} */
    const tables = {};
    for (const tab of await page.locator("#tabs button").all()) {
      await tab.click();
      tables[(await tab.innerText()).replace(/ \(.*/, "")] = await page.locator("td:first-child").allTextContents();
    }
    const overview = await details(page);
    await page.focus("#scroller");
    await press(page, "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight");
    const elements = await page.locator("script, img").count();
    return { tables, overview, elements, title: await page.title(), remarks: await page.innerText("#remarks") };
  },

  /** The milliseconds between frames, while a key is pressed in each. */
  async frames(page) {
    const frames = await page.$eval("#scroller", async (scroller) => {
      /** @type {number[]} */
      const times = [];
      for (const key of [
        ..."w".repeat(8),
        ..."d".repeat(30),
        ..."w".repeat(16),
        ..."a".repeat(30),
        ..."s".repeat(24),
      ]) {
        scroller.dispatchEvent(new KeyboardEvent("keydown", { key }));
        times.push(await new Promise(requestAnimationFrame));
      }
      return times.slice(1).map((time, index) => time - times[index]);
    });
    return { frames };
  },
};

async function main() {
  const [scenario, file] = process.argv.slice(2);
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, offline: true });
    page.setDefaultTimeout(60_000);
    /** @type {Record<string, string[]>} */
    const log = { errors: [], requests: [] };
    page.on("pageerror", (error) => log.errors.push(String(error)));
    page.on("console", (message) => message.type() === "error" && log.errors.push(message.text()));
    page.on("dialog", (dialog) => log.errors.push(dialog.message()) && dialog.dismiss());
    page.on("request", (request) => log.requests.push(request.url()));
    const start = performance.now();
    await page.goto(pathToFileURL(file).href);
    if (log.errors.length === 0) await page.waitForSelector("canvas[data-shows]");
    const openedMs = performance.now() - start;
    console.log(JSON.stringify({ ...(await scenarios[scenario](page)), ...log, openedMs }));
  } finally {
    await browser.close();
  }
}

main();
