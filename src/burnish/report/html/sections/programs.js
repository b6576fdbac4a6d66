// Shows the chosen row of the tree. What a Run holds enters the page as text nodes only.
"use strict";

const CONTEXT = 3;
const MOST_DIFF_CELLS = 36e6;
const MOST_LINES = 20000;
const TOKENS = {
  python: /(#.*)|("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\b(and|as|assert|class|def|elif|else|except|finally|for|from|if|import|in|is|lambda|not|or|raise|return|try|while|with|yield)\b/g,
  cuda: /(\/\/.*)|("(?:[^"\\]|\\.)*")|(#\w+|\b(?:__\w+__|const|else|extern|for|if|return|static|template|void|while)\b)/g,
};
const TONES = [null, "muted", "third", "fourth"];

const byId = (id) => document.getElementById(id);
const tree = byId("tree");
const panel = byId("panel");
const rows = [...tree.querySelectorAll(".row")];
const tabs = [...document.querySelectorAll("[role=tab]")];
const tokens = TOKENS[document.querySelector(".explorer").dataset.language];
let data;
let chosen = 0;
let wanted = "tab-verdict";

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function linesOf(text) {
  const runs = data.runs[text];
  const parts = [];
  for (let i = 0; i < runs.length; i += 2) parts.push(data.lines.slice(runs[i], runs[i] + runs[i + 1]));
  return parts.flat();
}

function sourceOf(row) {
  const lines = linesOf(row.source);
  return lines.at(-1) === "" ? lines.slice(0, -1) : lines;
}

const prose = (text) => make("pre", "", linesOf(text).join("\n"));
const nameOf = (number) => rows[number].querySelector(".name > span").textContent;

function codeLine(text, gutter, className) {
  const line = make("div", className);
  line.dataset.gutter = gutter;
  let end = 0;
  for (const match of text.length < 500 ? text.matchAll(tokens) : []) {
    const tone = TONES[match.findIndex((group, index) => index && group)];
    line.append(text.slice(end, match.index), make("span", tone, match[0]));
    end = match.index + match[0].length;
  }
  line.append(text.slice(end));
  return line;
}

function listing(entries) {
  const pre = make("pre", "code");
  for (const entry of entries.slice(0, MOST_LINES)) pre.append(codeLine(...entry));
  if (entries.length > MOST_LINES) pre.append(codeLine(`${entries.length - MOST_LINES} more lines`, "", "skipped"));
  return pre;
}

// Each line as [text, gutter, class], by the longest common subsequence of what lies between the equal ends.
function compare(before, after) {
  let head = 0;
  while (head < before.length && before[head] === after[head]) head++;
  let tail = 0;
  while (head + tail < Math.min(before.length, after.length) && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const a = before.slice(head, before.length - tail);
  const b = after.slice(head, after.length - tail);
  const width = b.length + 1;
  const fits = (a.length + 1) * width <= MOST_DIFF_CELLS;
  const common = new Uint16Array(fits ? (a.length + 1) * width : 0);
  for (let i = a.length - 1; fits && i >= 0; i--) {
    for (let j = b.length - 1, at = i * width + j; j >= 0; j--, at--) {
      common[at] = a[i] === b[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  const found = after.slice(0, head).map((line, index) => [line, index + 1, ""]);
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const both = i < a.length && j < b.length;
    if (both && a[i] === b[j]) found.push([a[i++], head + ++j, ""]);
    else if (both ? !fits || common[(i + 1) * width + j] >= common[i * width + j + 1] : i < a.length) {
      found.push([a[i++], "−", "removed"]);
    } else found.push([b[j++], "+", "added"]);
  }
  for (let j = after.length - tail; j < after.length; j++) found.push([after[j], j + 1, ""]);
  return found;
}

function linkTo(number) {
  const link = make("a", "", `${number} ${nameOf(number)}`);
  link.href = `#program-${number}`;
  return link;
}

function diff(row) {
  const lines = compare(sourceOf(data.rows[row.parent]), sourceOf(row));
  const shown = [];
  let skipped = 0;
  const flush = () => {
    if (skipped) shown.push([`${skipped} unchanged`, "", "skipped"]);
    skipped = 0;
  };
  lines.forEach((line, index) => {
    if (lines.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some((near) => near[2])) {
      flush();
      shown.push(line);
    } else skipped++;
  });
  flush();
  const count = (kind) => lines.filter((line) => line[2] === kind).length;
  const tally = `: ${count("added")} added, ${count("removed")} removed.`;
  return [make("p", "note", "Against ", linkTo(row.parent), tally), listing(shown)];
}

function verdict(row) {
  const facts = make("dl", "facts");
  for (const [name, text] of row.facts) facts.append(make("dt", "", name), make("dd", "", text));
  if (row.parent != null) facts.append(make("dt", "", "Made from"), make("dd", "", linkTo(row.parent)));
  const log = row.log == null ? [] : [make("p", "note", "Its output ended with:"), prose(row.log)];
  return [make("p", "", row.reason ?? "No Program of the Run came from it."), facts, ...log];
}

// For each tab: the key that a row must have, and what to show.
const VIEWS = {
  "tab-verdict": ["facts", verdict],
  "tab-diff": ["parent", diff],
  "tab-source": ["source", (row) => [listing(sourceOf(row).map((line, index) => [line, index + 1, ""]))]],
  "tab-prompt": ["prompt", (row) => [prose(row.prompt)]],
  "tab-reply": ["reply", (row) => [prose(row.reply)]],
};

function mark(elements, current) {
  for (const element of elements) {
    element.setAttribute("aria-selected", element === current);
    element.tabIndex = element === current ? 0 : -1;
  }
}

function show() {
  const row = data.rows[chosen];
  for (const tab of tabs) tab.hidden = row[VIEWS[tab.id][0]] == null;
  const tab = byId(wanted).hidden ? tabs.find((one) => !one.hidden) : byId(wanted);
  mark(tabs, tab);
  byId("chosen").textContent = nameOf(chosen);
  panel.setAttribute("aria-labelledby", tab.id);
  panel.replaceChildren(...VIEWS[tab.id][1](row));
  panel.scrollTo(0, 0);
}

function filter() {
  for (const row of rows) row.hidden = !row.matches(byId("filter").value);
  for (const group of tree.children) group.hidden = !group.querySelector(".row:not([hidden])");
}

function choose(row) {
  if (row.hidden) {
    byId("filter").selectedIndex = 0;
    filter();
  }
  mark([rows[chosen], row], row);
  chosen = rows.indexOf(row);
  show();
  // Only the tree scrolls: scrollIntoView would move the page as well.
  const top = row.offsetTop - tree.scrollTop;
  if (top < 0 || top + row.offsetHeight > tree.clientHeight) tree.scrollTop = row.offsetTop - tree.clientHeight / 2;
}

function chooseTab(tab) {
  wanted = tab.id;
  show();
}

function operate(elements, back, forward, select) {
  for (const element of elements) {
    element.addEventListener("click", () => select(element));
    element.addEventListener("keydown", (event) => {
      const visible = elements.filter((one) => !one.hidden);
      const at = visible.indexOf(element);
      const next = visible[{ [back]: at - 1, [forward]: at + 1, Home: 0, End: visible.length - 1 }[event.key]];
      if (!next || event.altKey || event.metaKey) return;
      event.preventDefault();
      select(next);
      next.focus();
    });
  }
}

const linked = (hash) => rows[/^#program-(\d+)$/.exec(hash)?.[1]];

function followAddress() {
  const row = linked(location.hash);
  if (!row) return;
  choose(row);
  byId("programs").scrollIntoView();
}

async function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function start() {
  data = await unpack(byId("program-data").textContent);
  operate(rows, "ArrowUp", "ArrowDown", choose);
  operate(tabs, "ArrowLeft", "ArrowRight", chooseTab);
  byId("filter").addEventListener("change", () => {
    filter();
    const row = rows[chosen].hidden ? rows.find((one) => !one.hidden) : rows[chosen];
    if (row) choose(row);
  });
  panel.addEventListener("click", (event) => {
    const row = linked(event.target.hash);
    if (!row) return;
    event.preventDefault();
    choose(row);
    row.focus({ preventScroll: true });
  });
  addEventListener("hashchange", followAddress);
  choose(tree.querySelector(".winner") ?? rows[0]);
  followAddress();
}

start();
