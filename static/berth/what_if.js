// Puts the pasted manifest back into the form below its answer. A manifest may hold secrets, so the server does not
// store it: it stays in this tab until the next what-if, or until the tab is closed or shows the login page.

const TEXT = "manifest";
const ANSWER = "manifest-answer"; // The path of the answer, which is known only once that page has opened.

const field = document.querySelector("#ask textarea");

if (location.pathname === "/login/") sessionStorage.clear();

field?.form.addEventListener("submit", () => {
  sessionStorage.clear();
  sessionStorage.setItem(TEXT, field.value);
});

if (field && sessionStorage.getItem(TEXT)) {
  if (!sessionStorage.getItem(ANSWER)) sessionStorage.setItem(ANSWER, location.pathname);
  if (sessionStorage.getItem(ANSWER) === location.pathname) field.value ||= sessionStorage.getItem(TEXT);
}
