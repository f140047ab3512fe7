// Sends a form once for a double click. The browser would otherwise drop the first answer, which may hold a new token
// or a new session, and show the second.

const REPEAT_MS = 3000; // After this the form works again, in case the visitor stopped the page from loading.

let last = null;

document.addEventListener("submit", (event) => {
  const { target: form, submitter, timeStamp } = event;
  if (form.method !== "post") return;
  if (last?.form === form && last.submitter === submitter && timeStamp - last.timeStamp < REPEAT_MS) {
    event.preventDefault();
  } else {
    last = { form, submitter, timeStamp };
  }
});
window.addEventListener("pageshow", () => (last = null));
