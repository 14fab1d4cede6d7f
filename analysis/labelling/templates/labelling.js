"use strict";
const KEYS = { y: "yes", n: "no", u: "unsure" };
const $ = (selector) => document.querySelector(selector);
const batch = document.body.dataset.batch;
const items = JSON.parse($("#items").textContent);
const verdictButtons = document.querySelectorAll("[data-verdict]");
const categoryButtons = [...document.querySelectorAll("[data-category]")];
// After a click, the buttons rest this long, so that the second half of a double click or tap meets no unseen comment.
const REST_MS = 500;
let rater = "", votes = {}, place = 0, marked = new Set(), isResting = false;

// A browser may refuse storage to a local file, or run out of it.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    $("#unkept").hidden = false;
    return null;
  }
}
const raterKey = `threadsift/${batch}`;
const votesKey = () => `${raterKey}/${rater.toLowerCase()}`;

// Another tab may have voted meanwhile. On each comment, the newer vote stands.
function mergeKeptVotes() {
  const kept = JSON.parse(withStorage((storage) => storage.getItem(votesKey())) ?? "{}");
  for (const [item, vote] of Object.entries(kept)) {
    if (!votes[item] || votes[item].at < vote.at) votes[item] = vote;
  }
}

function firstOpen() {
  const open = items.findIndex(({ item }) => !votes[item]);
  return open < 0 ? items.length : open;
}

function start(name) {
  rater = name;
  withStorage((storage) => storage.setItem(raterKey, name));
  votes = {};
  mergeKeptVotes();
  go(firstOpen());
}

// Nobody gets past the first comment without a vote: skipping the hard ones would bias the estimates.
function go(to) {
  place = Math.max(0, Math.min(to, firstOpen()));
  const current = rater ? items[place] : undefined;
  marked = new Set(votes[current?.item]?.categories);
  $("#thread").replaceChildren(...(current ? [...current.context, current.comment].map(turnElement) : []));
  $("#thread").lastChild?.classList.add("judged");
  showControls();
  scrollTo(0, 0);
  $(".judged")?.scrollIntoView({ block: "nearest" });
}

function showControls() {
  const current = rater ? items[place] : undefined, cast = Object.keys(votes).length;
  $("#who").hidden = Boolean(rater);
  for (const part of ["footer", "#save", "#signed"]) $(part).hidden = !rater;
  $("#signed b").textContent = rater;
  $("#count").textContent = current ? `${place + 1} of ${items.length}` : "";
  $("#progress").value = cast;
  $("#save").disabled = !cast;
  $("#back").disabled = place === 0;
  $("#forward").disabled = place === firstOpen();
  $("#done").hidden = !rater || Boolean(current);
  $("#done").textContent = `All ${items.length} are labelled. Press “Save votes”, and send the file back.`;
  for (const button of verdictButtons) {
    button.disabled = !current || isResting;
    button.setAttribute("aria-pressed", votes[current?.item]?.verdict === button.dataset.verdict);
  }
  for (const button of categoryButtons) {
    button.disabled = !current;
    button.setAttribute("aria-pressed", marked.has(button.dataset.category));
  }
}

function turnElement({ role, person, text }) {
  const [article, byline, words] = ["article", "div", "p"].map((tag) => document.createElement(tag));
  byline.className = "byline";
  byline.textContent = `${role}, by ${person}`;
  words.dir = "auto";
  words.textContent = text;
  article.append(byline, words);
  return article;
}

function keep(verdict) {
  const { item } = items[place];
  mergeKeptVotes();
  // A correction is newer than what it corrects, even if the clock was set back.
  const at = new Date(Math.max(Date.now(), (Date.parse(votes[item]?.at) || 0) + 1)).toISOString();
  votes[item] = { verdict, at, categories: [...marked] };
  withStorage((storage) => storage.setItem(votesKey(), JSON.stringify(votes)));
}

function vote(verdict) {
  if (place === items.length) return;
  keep(verdict);
  go(place + 1);
}

function mark(category) {
  if (place === items.length) return;
  if (!marked.delete(category)) marked.add(category);
  mergeKeptVotes();
  const earlier = votes[items[place].item];
  if (earlier) keep(earlier.verdict);
  showControls();
}

function click(verdict) {
  document.activeElement.blur();
  isResting = true;
  setTimeout(() => {
    isResting = false;
    showControls();
  }, REST_MS);
  vote(verdict);
}

function save() {
  mergeKeptVotes();
  const name = `"${rater.replaceAll('"', '""')}"`;
  const rows = Object.entries(votes).map(([item, { verdict, at, categories = [] }]) =>
    [item, verdict, name, at, categories.join(" ")]);
  // The byte-order mark makes Excel read a name as UTF-8.
  const content = "\ufeff" + ["item,verdict,rater,voted_at,categories", ...rows, ""].join("\r\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "text/csv" }));
  link.download = `${batch}-${rater}.csv`;
  link.click();
}

$("#who").onsubmit = (event) => {
  event.preventDefault();
  start($("#rater").value.trim());
};
$("#switch").onclick = () => start("");
$("#save").onclick = save;
$("#back").onclick = () => go(place - 1);
$("#forward").onclick = () => go(place + 1);
for (const button of verdictButtons) button.onclick = () => click(button.dataset.verdict);
for (const button of categoryButtons) button.onclick = () => mark(button.dataset.category);
// A button that kept the focus would be pressed again by Space, which a reader uses to scroll.
$("footer").onclick = () => document.activeElement.blur();
onstorage = () => {
  if (!rater) return;
  const item = items[place]?.item, before = votes[item];
  mergeKeptVotes();
  if (votes[item] !== before) marked = new Set(votes[item].categories);
  showControls();
};
document.onkeydown = (event) => {
  if (!rater || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const verdict = KEYS[event.key.toLowerCase()];
  if (verdict) vote(verdict);
  else if (categoryButtons[event.key - 1]) mark(categoryButtons[event.key - 1].dataset.category);
  else if (event.key === "ArrowLeft") go(place - 1);
  else if (event.key === "ArrowRight") go(place + 1);
};
start(withStorage((storage) => storage.getItem(raterKey)) ?? "");
