/* Numbers as the command line writes them. */
"use strict";

/** @param {number} value @param {string} unit */
function threeDigits(value, unit) {
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${unit}`;
}

/** @param {number | null | undefined} ns */
function showTime(ns) {
  if (ns === null || ns === undefined) return "–";
  const seconds = Math.floor(ns / 1e9);
  /** @type {(small: number, per: number, letters: string) => string} */
  const pair = (small, per, letters) =>
    `${Math.floor(small / per)}${letters[0]} ${String(small % per).padStart(2, "0")}${letters[1]}`;
  if (seconds >= 86400) return pair(Math.floor(seconds / 3600), 24, "dh");
  if (seconds >= 3600) return pair(Math.floor(seconds / 60), 60, "hm");
  if (seconds >= 100) return pair(seconds, 60, "ms");
  if (ns >= 999500000) return threeDigits(ns / 1e9, "s");
  if (ns >= 999500) return threeDigits(ns / 1e6, "ms");
  return ns >= 1000 ? threeDigits(ns / 1e3, "µs") : `${Math.round(ns)} ns`;
}

/** @param {number} count */
function showCount(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} part @param {number} whole */
function showShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (part && part === whole) return "100%";
  return part && percent < 0.05 ? "<0.1%" : `${Math.min(percent, 99.9).toFixed(1)}%`;
}

/** @param {number} bytes */
function showBytes(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  if (bytes < 1000 * 2 ** 10) return threeDigits(bytes / 2 ** 10, "KiB");
  return bytes < 1000 * 2 ** 20
    ? threeDigits(bytes / 2 ** 20, "MiB")
    : threeDigits(bytes / 2 ** 30, "GiB");
}

/** Local time, as 2026-03-01T12:30:45.123. @param {string | number} moment */
function localTime(moment) {
  const date = new Date(moment);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().slice(0, -1);
}

const ZONE_FORMAT = new Intl.DateTimeFormat("en-US", { timeZoneName: "short" });

/** The browser's at that moment, as in UTC, EST or GMT+2. @param {string | number} moment */
function zoneOf(moment) {
  return ZONE_FORMAT.formatToParts(new Date(moment)).find(({ type }) => type === "timeZoneName")
    ?.value;
}

/** With the date unless that is today's. @param {string | number} moment */
function showClock(moment, end = 19) {
  const text = localTime(moment);
  return text
    .slice(text.slice(0, 10) === localTime(Date.now()).slice(0, 10) ? 11 : 0, end)
    .replace("T", " ");
}

/** @param {string | number} moment */
function showMoment(moment, end = 19) {
  return `${showClock(moment, end)} ${zoneOf(moment)}`;
}

/** @param {string} from @param {string} to */
function showInterval(from, to) {
  return `${(zoneOf(from) === zoneOf(to) ? showClock : showMoment)(from)} to ${showMoment(to)}`;
}

/** @param {number} weight @param {string} unit `ns`, `bytes` or `samples` */
function showWeight(weight, unit) {
  return unit === "ns"
    ? showTime(weight)
    : (unit === "bytes" ? showBytes : showCount)(Math.round(weight));
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${showCount(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** @param {number} number */
function showSignal(number) {
  /** @type {Record<number, string>} */
  const names = { 4: "ILL", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL", 11: "SEGV", 15: "TERM" };
  return names[number] ? `SIG${names[number]}` : `signal ${number}`;
}
