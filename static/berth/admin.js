// Keeps the table of workers current, a free row in each list, and "Add a profile" a copy of the first profile.
// The rest of the admin is plain forms.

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

// A control of the new profile follows that of the first profile for as long as the two hold the same value.
function copyEditsToNewProfile(form) {
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  const named = (name) => [...document.getElementsByName(name)]; // A list has one control of a name in each row.
  const copyOf = (control) => named(control.name.replace("p0-", "new-"))[named(control.name).indexOf(control)];
  const previous = new Map([...form.elements].map((control) => [control, control[property(control)]]));

  // On the window, so that a list has grown its free row by now.
  window.addEventListener("input", ({ target }) => {
    const copy = /^p0-.+-/.test(target.name) && copyOf(target);
    if (!copy) return;
    const key = property(target);
    if (copy[key] === (previous.get(target) ?? "")) {
      copy[key] = target[key];
      copy.dispatchEvent(new Event("input", { bubbles: true }));
    }
    previous.set(target, target[key]);
  });
}

const [editsCopied] = document.getElementsByName("edits_copied");
if (editsCopied) {
  editsCopied.value = "True";
  copyEditsToNewProfile(editsCopied.form);
}
