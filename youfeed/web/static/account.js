// Signing in, and handling secrets. The pages work without this script.

// A link can fill in the sign-in form. What follows its # is sent to no server.
function takeLink() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("user") && !given.has("password")) return;
  const form = document.querySelector("form[action='/me/sign-in']");
  // Somebody is signed in, and stays so unless the form is sent.
  if (!form) return location.replace(`/me/switch${location.hash}`);
  for (const name of ["user", "password"]) form.elements[name].value = given.get(name) ?? "";
  history.replaceState(null, "", location.pathname + location.search);
}
takeLink();
addEventListener("hashchange", takeLink);

for (const box of document.querySelectorAll("[data-reveal]")) {
  box.parentElement.hidden = false;
  box.addEventListener("change", () => {
    document.getElementById(box.dataset.reveal).type = box.checked ? "text" : "password";
  });
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard; // Browsers give it only over https.
  button.addEventListener("click", async () => {
    const field = document.getElementById(button.dataset.copy);
    field.select();
    await navigator.clipboard.writeText(field.value);
    button.textContent = button.dataset.copied;
  });
}
