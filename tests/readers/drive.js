/* Drives one browser tab: each line read is ["method.of.the.page", ...arguments] in JSON. */
import { createInterface } from "node:readline";
import { launch } from "./browser.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
page.setDefaultTimeout(90000);
const [messages, requests] = [[], []];
page.on("console", (message) => messages.push(message.text()));
page.on("pageerror", (error) => messages.push(error.stack));
page.on("request", (request) => requests.push(request.url()));
const devtools = await page.context().newCDPSession(page);
await devtools.send("Performance.enable", { timeDomain: "threadTicks" });

const extras = {
  /* Chromium's own counters, such as LayoutCount, and TaskDuration in seconds of CPU time. */
  async metrics() {
    const { metrics } = await devtools.send("Performance.getMetrics");
    return Object.fromEntries(metrics.map(({ name, value }) => [name, value]));
  },
  zone: (timezoneId) => devtools.send("Emulation.setTimezoneOverride", { timezoneId }),
  messages: () => messages.splice(0),
  requests: () => requests.splice(0),
  goto: async (url) => void (await page.goto(url)),
  async download(selector, file) {
    const [download] = await Promise.all([page.waitForEvent("download"), page.click(selector)]);
    await download.saveAs(file);
    return download.suggestedFilename();
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [path, ...given] = JSON.parse(line);
  const [method, part] = path.split(".").reverse();
  const owner = part ? page[part] : method in extras ? extras : page;
  console.log(JSON.stringify((await owner[method](...given)) ?? null));
}
await browser.close();
