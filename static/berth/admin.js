// Keeps the table of workers current, and a free row in each list. The rest of the admin is plain forms.

const EVERY_MS = 1000;

async function follow(element, shown = "") {
  if (!document.hidden) {
    const response = await fetch(element.dataset.follow, { redirect: "manual" }).catch(() => null);
    if (response?.type === "opaqueredirect") return location.reload(); // Logged out.
    const html = response?.ok ? await response.text().catch(() => shown) : shown;
    if (html !== shown && !element.querySelector(":focus")) element.innerHTML = shown = html;
  }
  setTimeout(follow, EVERY_MS, element, shown);
}

for (const element of document.querySelectorAll("[data-follow]")) setTimeout(follow, EVERY_MS, element);

document.addEventListener("input", ({ target }) => {
  const row = target.closest(".rows tbody tr:last-child");
  if (!row) return;
  const free = row.cloneNode(true);
  for (const control of free.querySelectorAll("input, select")) {
    control.value = "";
    control.ariaLabel = control.ariaLabel.replace(/\d+$/, row.sectionRowIndex + 2);
  }
  row.after(free);
});
