"use strict";
const KEYS = { y: "yes", n: "no", u: "unsure" };
const $ = (selector) => document.querySelector(selector);
const batch = document.body.dataset.batch;
const items = JSON.parse($("#items").textContent);
const verdictButtons = document.querySelectorAll("[data-verdict]");
let rater = "", votes = {}, place = 0;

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
const keptVotes = () => JSON.parse(withStorage((storage) => storage.getItem(votesKey())) ?? "{}");

function firstOpen() {
  const open = items.findIndex(({ item }) => !votes[item]);
  return open < 0 ? items.length : open;
}

function start(name) {
  rater = name;
  withStorage((storage) => storage.setItem(raterKey, name));
  votes = keptVotes();
  go(firstOpen());
}

// Nobody gets past the first comment without a vote: skipping the hard ones would bias the estimates.
function go(to) {
  place = Math.max(0, Math.min(to, firstOpen()));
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
    button.disabled = !current;
    button.setAttribute("aria-pressed", votes[current?.item]?.verdict === button.dataset.verdict);
  }
  $("#thread").replaceChildren(...(current ? [...current.context, current.comment].map(turnElement) : []));
  $("#thread").lastChild?.classList.add("judged");
  scrollTo(0, 0);
  $(".judged")?.scrollIntoView({ block: "nearest" });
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

function vote(verdict) {
  if (place === items.length) return;
  // Another tab may have voted meanwhile.
  votes = { ...votes, ...keptVotes(), [items[place].item]: { verdict, at: new Date().toISOString() } };
  withStorage((storage) => storage.setItem(votesKey(), JSON.stringify(votes)));
  go(place + 1);
}

function save() {
  const name = `"${rater.replaceAll('"', '""')}"`;
  const rows = Object.entries({ ...keptVotes(), ...votes }).map(([item, { verdict, at }]) => [item, verdict, name, at]);
  // The byte-order mark makes Excel read a name as UTF-8.
  const content = "\ufeff" + ["item,verdict,rater,voted_at", ...rows, ""].join("\r\n");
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
for (const button of verdictButtons) button.onclick = () => vote(button.dataset.verdict);
document.onkeydown = (event) => {
  if (!rater || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const verdict = KEYS[event.key.toLowerCase()];
  if (verdict) vote(verdict);
  else if (event.key === "ArrowLeft") go(place - 1);
  else if (event.key === "ArrowRight") go(place + 1);
};
start(withStorage((storage) => storage.getItem(raterKey)) ?? "");
