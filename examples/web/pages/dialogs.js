// Forms, questions and the changes that they lead to.
import { ApiError, NEEDS_CONFIRMATION, post, sentence } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { refresh } from "./route.js";
import { button } from "./widgets.js";

const TOAST_MS = 5000;

/** @param {string} text @param {"good" | "error"} [tone] */
export function toast(text, tone = "good") {
  const element = h(`div.toast.${tone}`, null, text);
  byId("toasts").append(element);
  setTimeout(() => element.remove(), tone === "good" ? TOAST_MS : 3 * TOAST_MS);
}

/**
 * Shows a form until it is cancelled or `submit` succeeds. What that throws is shown in the form.
 * @param {string} title @param {Child} body @param {string} verb on the button
 * @param {(values: {[name: string]: string}) => Promise<unknown>} submit it gives null to keep the form open
 * @param {"primary" | "danger"} [tone]
 * @returns {Promise<boolean>} whether it was submitted
 */
export function openForm(title, body, verb, submit, tone = "primary") {
  const failure = h("p.failure", { role: "alert" });
  const cancel = button("Cancel", () => dialog.close());
  let isBusy = false;
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const values = Object.fromEntries(
      [...new FormData(event.target)].map(([name, value]) => [name, String(value)]),
    );
    dialog.setAttribute("aria-busy", String((isBusy = true)));
    try {
      if ((await submit(values)) !== null) dialog.close("submitted");
    } catch (error) {
      if (dialog.open) fill(failure, sentence(error));
      else toast(sentence(error), "error");
    }
    dialog.setAttribute("aria-busy", String((isBusy = false)));
  };
  const dialog = /** @type {HTMLDialogElement} */ (
    h(
      "dialog",
      { "aria-label": title },
      h(
        "form",
        { onsubmit },
        h("h2", null, title),
        h("div.fields", null, body),
        h("footer", null, failure, h("div.actions", null, cancel, h(`button.button.${tone}`, null, verb))),
      ),
    )
  );
  document.body.append(dialog);
  dialog.showModal();
  if (tone === "danger") cancel.focus();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "submitted");
    }),
  );
}

/**
 * Makes a change. If the server says that it would lose data, this shows how much, and asks first.
 * @param {Change} change @returns {Promise<true | null>} null if the answer was no
 */
export async function make({ path, query, body = {}, verb, subject, said, then }) {
  /** @param {object} fields */
  const send = async (fields) => {
    toast(said(await post(path, query, fields)));
    if (then) location.assign(then);
    refresh();
  };
  try {
    await send(body);
    return true;
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== NEEDS_CONFIRMATION) throw error;
    const question = h("p", null, error.message);
    return (
      (await openForm(
        `${verb} ${subject}?`,
        question,
        verb,
        () => send({ ...body, confirm: true }),
        "danger",
      )) || null
    );
  }
}

/**
 * A button that makes a change with no form. A double click makes it once.
 * @param {Change} change @param {"plain" | "danger"} [tone]
 */
export function changeButton(change, tone = "plain") {
  const act = () => make(change).catch((error) => toast(sentence(error), "error"));
  return button(change.verb, (event) => event.detail > 1 || act(), tone);
}

/** @param {string} label @param {Child} control @param {Child} [hint] */
export const field = (label, control, hint) =>
  h("label.field", null, h("span", null, label), control, hint && h("span.note", null, hint));

/** @param {string} name @param {import("./dom.js").Props} [props] */
export const input = (name, props) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...props });

/** @param {string} name @param {string} label */
export const checkbox = (name, label) =>
  h("label.checkbox", null, h("input", { name, type: "checkbox" }), label);

/**
 * @param {string} name @param {(string | [string, string])[]} options each a value, or a value and its label
 * @param {string} [chosen] @param {import("./dom.js").Props} [props]
 */
export function select(name, options, chosen, props) {
  return h(
    "select",
    { name, ...props },
    options.map((option) => {
      const [value, label] = typeof option === "string" ? [option, option] : option;
      return h("option", { value, selected: value === chosen }, label);
    }),
  );
}

/**
 * A field's number, or undefined if it was left empty.
 * @param {string | undefined} text
 */
export const optionalNumber = (text) => (text ? Number(text) : undefined);
