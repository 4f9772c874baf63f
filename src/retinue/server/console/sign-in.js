// Signing in with one of the server's tokens.

import { complaintLine, html, submitting } from "../viewer/dom.js";
import { call, savedToken, saveToken } from "./api.js";

const NOT_A_TOKEN =
  "The server does not know that token. Check it, and leave out the name before its colon.";

export function signInScreen(onSignedIn) {
  const field = html("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const lasting = html("input", { type: "checkbox" });
  const complaint = complaintLine();
  const submit = html("button", { class: "primary" }, "Sign in");
  if (savedToken()) complaint.textContent = "The server no longer takes your token. Sign in again.";
  saveToken(null);

  async function signIn() {
    const token = field.value.trim();
    if (!/^[!-~]+$/.test(token)) throw new Error(NOT_A_TOKEN);
    await call("me", { token }).catch((error) =>
      Promise.reject(error.status === 401 ? new Error(NOT_A_TOKEN) : error),
    );
    saveToken(token, { lasting: lasting.checked });
    onSignedIn();
  }

  return html(
    "form",
    { class: "card sign-in", onsubmit: submitting(submit, complaint, signIn) },
    html("h1", {}, "Sign in"),
    html("p", { class: "faint" }, "Use the token that you were given by whoever runs this server."),
    html("input", { hidden: true, autocomplete: "username", value: "Retinue" }), // what a password manager files it under
    html("label", {}, "Token", field),
    html("label", { class: "inline" }, lasting, "Stay signed in on this device"),
    complaint,
    submit,
  );
}
