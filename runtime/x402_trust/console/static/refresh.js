// Keeps the page "Now" up to date without moving the keyboard's focus. Everything else works without JavaScript.
const SECONDS = 5;
const live = document.getElementById("live");
const stale = document.getElementById("stale");

async function refresh() {
  const response = await fetch("/", { headers: { "X-Refresh": "1" } });
  // The session has ended.
  if (response.redirected) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const news = page.getElementById("live");
  document.title = page.title;
  if (news.innerHTML === live.innerHTML) return;
  const focused = live.contains(document.activeElement) ? document.activeElement : null;
  live.replaceChildren(...news.childNodes);
  if (focused) {
    const same = [...live.querySelectorAll("a, button")].find((each) => each.isEqualNode(focused));
    same?.focus({ preventScroll: true });
  }
}

async function keepRefreshing() {
  stale.hidden = await refresh().then(() => true, () => false);
  setTimeout(keepRefreshing, SECONDS * 1000);
}

setTimeout(keepRefreshing, SECONDS * 1000);
